#!/usr/bin/env bash
# Installs what is missing, builds Quern, and runs its tests, which need no network.
# --full adds the slow tests, Oclgrind, ThreadSanitizer, the stand-ins for GPUs, training on Fashion-MNIST, and real
# models beside transformers and llama.cpp.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

usage="usage: scripts/test.sh [--full]"
case $* in
    "") full=false extra_packages=() ;;
    --full) full=true extra_packages=(dataset-fashion-mnist espeak-ng oclgrind python3-venv) ;;
    -h | --help) echo "$usage" && exit ;;
    *) echo "$usage" >&2 && exit 2 ;;
esac

run_cases() { ctest --test-dir "$build_dir" --parallel "$(nproc)" --output-on-failure --no-tests=error "$@"; }

check_kernels_in_oclgrind() {
    local reports=$build_dir/oclgrind.log
    # Catch2 2 passes when nothing matches.
    [[ $("$build_dir/bin/quern-tests" --list-tags) == *"[oclgrind]"* ]] || fail "no test is tagged [oclgrind]"
    say "checking the kernels for races and stray accesses"
    # Oclgrind empties its log for each new context, so the log goes through a pipe.
    env -u QUERN_DEVICE oclgrind --data-races --log /dev/fd/3 "$build_dir/bin/quern-tests" "[oclgrind]" 3>&1 >&2 |
        cat >"$reports"
    # Oclgrind exits with 0 whatever it finds.
    if [[ -s $reports ]]; then
        head -n 60 "$reports" >&2
        fail "Oclgrind found faults; all are in $reports"
    fi
}

check_threads_in_sanitizer() {
    local build_dir=$build_dir/thread-sanitizer
    configure -DCMAKE_BUILD_TYPE=Debug "-DCMAKE_CXX_FLAGS_DEBUG=-g1 -fsanitize=thread"
    build quern-thread-tests
    say "checking plans on several threads for races"
    # The sanitizer of g++ 12 and 13 cannot start where newer kernels randomise addresses widely.
    local launcher=(setarch --addr-no-randomize)
    "${launcher[@]}" true 2>/dev/null || launcher=()
    # Intel's GPU driver loads libraries in a way that the sanitizer refuses, so PoCL runs alone.
    local pocl=/etc/OpenCL/vendors/pocl.icd
    if [[ -f $pocl ]]; then launcher+=(env -u QUERN_DEVICE "OCL_ICD_VENDORS=$pocl"); fi
    TSAN_OPTIONS=halt_on_error=1 "${launcher[@]}" "$build_dir/bin/quern-thread-tests"
}

# check_accuracy LEAST [OPTION...]: quern-train must reach that many percent.
check_accuracy() {
    local result
    result=$("$build_dir/bin/quern-train" "${@:2}")
    say "$result"
    [[ $result =~ ^test\ accuracy:\ ([0-9]+)\.[0-9]{2}%$ ]] || fail "quern-train gave no accuracy"
    ((BASH_REMATCH[1] >= $1)) || fail "quern-train ${*:2} must reach $1%"
}

compare_with_transformers() {
    make_venv "$build_dir/venv" "$root/tests/llm/requirements.txt"
    say "comparing real models with transformers"
    "$build_dir/venv/bin/python" "$root/tests/llm/real_tokenizers.py" "$build_dir/bin"
    "$build_dir/venv/bin/python" "$root/tests/llm/real_models.py" "$build_dir/bin"
    "$build_dir/venv/bin/python" "$root/tests/whisper/real_model.py" "$build_dir/bin"
}

# Uses the llama.cpp on the PATH, or else conda-forge's.
compare_with_llama_cpp() {
    local programs=$build_dir/llama.cpp/bin
    if command -v llama-perplexity >/dev/null; then
        programs=$(dirname "$(command -v llama-perplexity)")
    elif [[ ! -d $programs ]] && command -v micromamba >/dev/null; then
        micromamba create --yes --quiet --prefix "$build_dir/llama.cpp" --channel conda-forge "llama.cpp=*=cpu*" >&2
    fi
    if [[ ! -d $programs ]]; then
        say "SKIPPED the comparison with llama.cpp: neither it nor micromamba is installed"
        return
    fi
    say "exchanging GGUF files with llama.cpp"
    "$build_dir/venv/bin/python" "$root/tests/llm/real_llama_cpp.py" "$build_dir/bin" "$programs"
}

install_packages "${extra_packages[@]}"
configure
build all
run_cases --exclude-regex '^slow:'
if $full; then
    say "running the slow tests"
    run_cases --tests-regex '^slow:'
    check_kernels_in_oclgrind
    check_threads_in_sanitizer
    check_accuracy 84 --epochs 1
    check_accuracy 89
    compare_with_transformers
    compare_with_llama_cpp
    "$root/scripts/test_stand_ins.sh" --full
fi
say "all tests passed"

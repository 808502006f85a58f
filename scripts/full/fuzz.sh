#!/usr/bin/env bash
# Fuzzes the readers of files with libFuzzer, under AddressSanitizer and UndefinedBehaviorSanitizer.
#
#   fuzz.sh [SECONDS [TARGET...]]   each target for that long, one after another; a release needs 600
#
# The inputs that it has found stay in the build folder for the next run, and so does one that fails.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../common.sh"

seconds=${1:-15}
targets=("${@:2}")
((${#targets[@]})) || targets=(gguf safetensors graph tokenizer template prompts idx tuning device hub audio)
[[ $seconds =~ ^[1-9][0-9]*$ ]] || fail "usage: fuzz.sh [SECONDS [TARGET...]]"

install_packages clang-19 libclang-rt-19-dev llvm-19 python3
has_program clang++-19 || skip "the fuzzers need clang++-19"
build_dir+=/fuzz
flags='-O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS'
flags+=' -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all'
configure -DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_BUILD_TYPE=Fuzz -DCMAKE_CXX_FLAGS_FUZZ="$flags" \
    -DQUERN_FUZZ=ON -DQUERN_MPI=OFF -DQUERN_INSTALL=OFF
build "${targets[@]/#/quern-fuzz-}"
python3 "$root/tests/fuzz/make_seeds.py" "$build_dir/corpus"

# Several targets write each input to a file.
if [[ -w /dev/shm ]]; then export TMPDIR=/dev/shm; fi
export UBSAN_OPTIONS=print_stacktrace=1
for target in "${targets[@]}"; do
    log=$build_dir/$target.log
    if ! "$build_dir/bin/quern-fuzz-$target" "$build_dir/corpus/$target" -max_total_time="$seconds" -max_len=8192 \
        -timeout=10 -malloc_limit_mb=100 -artifact_prefix="$build_dir/$target-" 2>"$log"; then
        tail -n 80 "$log" >&2
        fail "$target failed; to see it again, run $build_dir/bin/quern-fuzz-$target on the input named above"
    fi
    say "$target: $(grep DONE "$log")"
done

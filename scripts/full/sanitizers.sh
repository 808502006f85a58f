#!/usr/bin/env bash
# Runs the default tests, and the programs that they start, under AddressSanitizer, LeakSanitizer and UBSan, in a build
# of its own. Its arguments go to CTest, as in: --tests-regex hub
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../common.sh"

build_dir=$build_dir/sanitizers
reports=$build_dir/reports
pocl=/etc/OpenCL/vendors/pocl.icd

# Clang checks more kinds of undefined behaviour than g++. The last two name the frames that suppressions match.
install_packages "${audio_packages[@]}" clang-19 libclang-rt-19-dev llvm-19 libc6-dbg
has_program clang++-19 || skip "it needs clang 19"
[[ -f $pocl ]] || skip "it needs PoCL"
configure -DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_BUILD_TYPE=Debug \
    "-DCMAKE_CXX_FLAGS_DEBUG=-O1 -g1 -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all"
build all

# GPU drivers map memory and load libraries in ways that the sanitizer refuses, so PoCL runs alone.
unset QUERN_DEVICE
export OCL_ICD_VENDORS=$pocl
# A test may expect a program to fail and hide what it prints, so findings go to files.
rm -rf "$reports" && mkdir "$reports"
# PoCL's LLVM gives a thread a signal stack from malloc, which the sanitizer would try to unmap when that thread ends.
export ASAN_OPTIONS="log_path='$reports/process':use_sigaltstack=0"
export UBSAN_OPTIONS="log_path='$reports/process':print_stacktrace=1"
export LSAN_OPTIONS="suppressions='$root/tests/leaks.supp':print_suppressions=0"
# Open MPI's suppressions are wide enough to hide leaks of Quern's, so mpirun gives them to its ranks alone.
cat "$root/tests/leaks.supp" "$root/tests/mpi_leaks.supp" >"$build_dir/ranks.supp"
export OMPI_MCA_mca_base_env_list="LSAN_OPTIONS=suppressions='$build_dir/ranks.supp':print_suppressions=0"

passed=true
run_cases --exclude-regex '^slow:' "$@" || passed=false
if grep -rE --max-count 1 --after-context 30 'ERROR: |runtime error: ' "$reports" >&2; then
    fail "the sanitizers found faults; all are in $reports"
fi
$passed || fail "tests failed under the sanitizers"

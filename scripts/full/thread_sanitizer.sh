#!/usr/bin/env bash
# Checks plans on several threads for races, in a build of its own.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../common.sh"

build_dir=$build_dir/thread-sanitizer

install_packages
configure -DCMAKE_BUILD_TYPE=Debug "-DCMAKE_CXX_FLAGS_DEBUG=-g1 -fsanitize=thread"
build quern-thread-tests

# The sanitizer of g++ 12 and 13 cannot start where newer kernels randomise addresses widely.
launcher=(setarch --addr-no-randomize)
"${launcher[@]}" true 2>/dev/null || launcher=()
# Intel's GPU driver loads libraries in a way that the sanitizer refuses, so PoCL runs alone.
pocl=/etc/OpenCL/vendors/pocl.icd
if [[ -f $pocl ]]; then launcher+=(env -u QUERN_DEVICE "OCL_ICD_VENDORS=$pocl"); fi
TSAN_OPTIONS=halt_on_error=1 "${launcher[@]}" "$build_dir/bin/quern-thread-tests"

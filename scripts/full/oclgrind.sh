#!/usr/bin/env bash
# Checks the kernels for races and stray accesses in Oclgrind.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../common.sh"

reports=$build_dir/oclgrind.log

install_packages oclgrind
configure
build quern-tests

# Catch2 2 passes when nothing matches.
[[ $("$build_dir/bin/quern-tests" --list-tags) == *"[oclgrind]"* ]] || fail "no test is tagged [oclgrind]"
# Oclgrind empties its log for each new context, so the log goes through a pipe.
env -u QUERN_DEVICE oclgrind --data-races --log /dev/fd/3 "$build_dir/bin/quern-tests" "[oclgrind]" 3>&1 >&2 |
    cat >"$reports"
# Oclgrind exits with 0 whatever it finds.
if [[ -s $reports ]]; then
    head -n 60 "$reports" >&2
    fail "Oclgrind found faults; all are in $reports"
fi

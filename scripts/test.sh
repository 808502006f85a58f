#!/usr/bin/env bash
# Installs what is missing, builds Quern, and runs its tests, which need no network.
# --full then runs every rig in scripts/full/, and --full RIG... runs only those. Each is a script that also runs alone.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

mapfile -t all_rigs < <(basename --suffix .sh "$root"/scripts/full/*.sh)
usage="usage: scripts/test.sh [--full [RIG...]]
rigs: ${all_rigs[*]}"

refuse() {
    say "$*"
    echo "$usage" >&2
    exit 2
}

run_default_tests() {
    install_packages "${audio_packages[@]}"
    configure
    build all
    run_cases --exclude-regex '^slow:'
}

# Runs every rig given, even after one has failed, and ends with a line for each.
run_rigs() {
    local rig log start outcome summary=() failed=() skipped=()
    mkdir -p "$build_dir/rigs"
    for rig; do
        say "running $rig"
        log=$build_dir/rigs/$rig.log start=$SECONDS
        if ! "$root/scripts/full/$rig.sh" 2>&1 | tee "$log"; then
            outcome="FAILED: see $log" failed+=("$rig")
        elif outcome=$(grep --text --max-count 1 --only-matching --perl-regexp '^\S+\.sh: \KSKIPPED.*' "$log"); then
            skipped+=("$rig")
        else
            outcome=passed
        fi
        summary+=("$(printf '%-20s %6d s  %s' "$rig" $((SECONDS - start)) "$outcome")")
    done
    printf '%s\n' "" "${summary[@]}" >&2
    ((${#skipped[@]} == 0)) || say "skipped, in whole or in part: ${skipped[*]}"
    ((${#failed[@]} == 0)) || fail "failed: ${failed[*]}"
}

case $* in
    -h | --help) echo "$usage" && exit ;;
    "") run_default_tests ;;
    --full)
        run_default_tests
        run_rigs "${all_rigs[@]}"
        ;;
    "--full "*)
        shift
        for rig; do [[ -f $root/scripts/full/$rig.sh ]] || refuse "there is no rig named $rig"; done
        run_rigs "$@"
        ;;
    *) refuse "cannot understand $*" ;;
esac
say "all tests passed"

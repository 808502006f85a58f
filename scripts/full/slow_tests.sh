#!/usr/bin/env bash
# Runs the test cases that are tagged [.slow].
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../common.sh"

install_packages "${audio_packages[@]}"
configure
build all
run_cases --tests-regex '^slow:'

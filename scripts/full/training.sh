#!/usr/bin/env bash
# Trains on Fashion-MNIST, and checks the accuracy.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../common.sh"

# check_accuracy LEAST [OPTION...]: quern-train must reach that many percent.
check_accuracy() {
    local result
    result=$("$build_dir/bin/quern-train" "${@:2}")
    say "$result"
    [[ $result =~ ^test\ accuracy:\ ([0-9]+)\.[0-9]{2}%$ ]] || fail "quern-train gave no accuracy"
    ((BASH_REMATCH[1] >= $1)) || fail "quern-train ${*:2} must reach $1%"
}

install_packages dataset-fashion-mnist
configure
build quern-train
check_accuracy 84 --epochs 1
check_accuracy 89

#!/usr/bin/env bash
# Runs the adreno and intel variants on the CPU drivers that stand in for those GPUs, with every format and a real model.
exec "$(dirname "${BASH_SOURCE[0]}")/../test_stand_ins.sh" --full

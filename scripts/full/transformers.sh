#!/usr/bin/env bash
# Downloads real language and speech models and the tutorial's, and compares their results with those of transformers.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../common.sh"

install_packages "${audio_packages[@]}" espeak-ng python3-venv
configure
build quern-llm quern-similarity quern-whisper
make_venv "$build_dir/venv" "$root/tests/examples/llm/requirements.txt"

for comparison in examples/llm/real_{tokenizers,models} manual/real_model examples/whisper/real_model; do
    "$build_dir/venv/bin/python" "$root/tests/$comparison.py" "$build_dir/bin"
done

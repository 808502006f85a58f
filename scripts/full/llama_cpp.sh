#!/usr/bin/env bash
# Exchanges GGUF files with the llama.cpp on the PATH, or else with conda-forge's.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../common.sh"

programs=$build_dir/llama.cpp/bin
if has_program llama-perplexity; then
    programs=$(dirname "$(command -v llama-perplexity)")
elif [[ ! -d $programs ]]; then
    has_program micromamba || skip "neither llama.cpp nor micromamba is installed"
    micromamba create --yes --quiet --prefix "$build_dir/llama.cpp" --channel conda-forge "llama.cpp=*=cpu*" >&2
fi

install_packages python3-venv
configure
build quern-llm
make_venv "$build_dir/venv" "$root/tests/examples/llm/requirements.txt"
"$build_dir/venv/bin/python" "$root/tests/examples/llm/real_llama_cpp.py" "$build_dir/bin" "$programs"

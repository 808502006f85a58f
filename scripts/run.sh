#!/usr/bin/env bash
# Installs what is missing, builds Quern, and answers a prompt with a small language model on the best device.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

chat_model=HuggingFaceTB/SmolLM2-135M-Instruct
fallback_model=openai-community/gpt2

if [[ ${1:-} == -h || ${1:-} == --help ]]; then
    echo "usage: scripts/run.sh [PROMPT] [flags of quern-llm generate, such as --explain]"
    exit
fi

words=()
while (($#)) && [[ ! $1 =~ ^(-[a-z]|--[a-z-]+(=.*)?)$ ]]; do
    words+=("$1")
    shift
done
prompt=${words[*]:-Why is the sky blue?}
flags=("$@")
[[ " $* " =~ \ --quant[\ =] ]] || flags+=(--quant q8_0)

# Succeeds if the model answered, and fails if it cannot be had. Any other failure ends the script, since a second
# model would only meet it again.
answer_with() {
    local generate=("$build_dir/bin/quern-llm" generate -m "$1" -p "$prompt" "${flags[@]}") status=0
    "${generate[@]}" || status=$?
    if ((status == 0)); then return 0; fi
    if ((status == 1)) && [[ $(HF_HUB_OFFLINE=1 "${generate[@]}" 2>&1) == *"is not in the cache"* ]]; then return 1; fi
    exit "$status"
}

install_packages
configure
build quern-llm quern-info quern-first-graph

say "asking $chat_model: $prompt"
answer_with $chat_model && exit
say "$chat_model cannot be had; trying $fallback_model, which continues a text and does not answer it"
answer_with $fallback_model && exit
say "no model can be downloaded, so there seems to be no network; running examples/basics/first_graph.cpp instead"
"$build_dir/bin/quern-first-graph"

// A file of prompts.
#include <algorithm>

#include "models/text/prompt_file.hpp"
#include "tests/fuzz/fuzzer.hpp"

void quern::fuzz::try_input(std::string_view input) {
    const std::int64_t lines = std::ranges::count(input, '\n') + 1;
    for (const llm::ListedPrompt& prompt : llm::parse_prompts(input, "input"))
        demand(prompt.line >= 1 && prompt.line <= lines && prompt.max_tokens.value_or(0) >= 0,
               "a prompt has a line of the file, and no negative limit");
}

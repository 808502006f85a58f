#pragma once

#include "common/command_line.hpp"

namespace quern::bench {

/// `quern-bench llm`: the tokens a second of a language model, for prompts and for decoding.
void add_llm_command(programs::Command& program);

}  // namespace quern::bench

#pragma once

#include "common/command_line.hpp"

namespace quern::llm {

void add_generate(programs::Command& program);
void add_chat(programs::Command& program);
void add_export(programs::Command& program);
void add_logits(programs::Command& program);
void add_perplexity(programs::Command& program);
void add_quantize(programs::Command& program);
void add_tokenize(programs::Command& program);

}  // namespace quern::llm

#pragma once

#include "models/text/jinja/syntax/syntax.hpp"

namespace quern::llm::jinja {

std::unique_ptr<const syntax::Program> parse(std::string_view source);

}  // namespace quern::llm::jinja

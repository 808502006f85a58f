#pragma once

#include <string>
#include <string_view>

namespace quern::llm {

/// Well-formed UTF-8 in Unicode's normalization form C, where "e" and a combining acute accent are the one letter "é".
std::string composed(std::string_view text);

}  // namespace quern::llm

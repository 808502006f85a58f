// Sizes as text, such as "((frames - 1) / (2)) + 1". `Size::to_string` writes them.
#pragma once

#include <string_view>

#include "runtime/src/base/symbols.hpp"

namespace quern::detail {

/// Throws a GraphError if the text is malformed, too long, or names none of these symbols.
Size parse_formula(std::string_view text, std::span<const Symbol> symbols);

}  // namespace quern::detail

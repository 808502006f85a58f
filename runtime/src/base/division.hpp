#pragma once

#include "quern/size.hpp"

namespace quern::detail {

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
constexpr std::int64_t round_up(std::int64_t a, std::int64_t b) { return ceil_div(a, b) * b; }
inline Size ceil_div(const Size& a, std::int64_t b) { return (a + (b - 1)) / b; }

}  // namespace quern::detail

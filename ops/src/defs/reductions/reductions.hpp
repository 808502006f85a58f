#pragma once

#include <cstdint>

namespace quern::detail {

enum class Fold : std::uint8_t { sum, mean, max, argmax };

}  // namespace quern::detail

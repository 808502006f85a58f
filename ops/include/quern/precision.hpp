#pragma once

#include <cstdint>

namespace quern {

/// How much a plan may round in order to be fast. Sums are in f32 either way.
enum class Precision : std::uint8_t {
    /// Products with quantized or 16-bit operands may round the other operand to int8 blocks or 16 bits.
    fast,
    /// All arithmetic is in f32.
    exact
};

}  // namespace quern

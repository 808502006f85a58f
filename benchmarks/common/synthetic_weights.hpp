#pragma once

#include "quern/weight.hpp"

namespace quern::bench {

/// A matrix of a float or block type whose values have a spread of 1 / sqrt(columns), so that a product keeps the size
/// of its input. Its stored bits are drawn directly, which is far faster than quantizing random floats.
Weight random_matrix(std::string name, Type type, std::int64_t rows, std::int64_t columns, std::uint64_t seed);

}  // namespace quern::bench

// Weights that are rearranged only when they are read.
#pragma once

#include "quern/weight.hpp"

namespace quern::llm {

/// Positions [first, first + count) of a vector, which must have a plain type, or those rows of a matrix or of each
/// matrix of a stack.
Weight part_of(const Weight& whole, std::int64_t first, std::int64_t count);

/// Matrices of one shape and type, as one weight with a new first axis.
Weight stacked(std::string name, std::vector<Weight> matrices);

/// A matrix or vector whose first axis is heads of `head_width`, with the two halves of each head shuffled together:
/// positions 0, width / 2, 1, width / 2 + 1 and so on. A vector must have a plain type.
Weight with_halves_interleaved(const Weight& weight, std::int64_t head_width);

/// An f32 weight of the values plus one.
Weight plus_one(const Weight& weight);

/// A matrix of a plain type with its axes swapped.
Weight transposed(const Weight& matrix);

/// Whether two weights have the same shape and values, whatever their types. It reads no further than it must.
bool same_values(const Weight& a, const Weight& b);

}  // namespace quern::llm

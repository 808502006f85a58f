// Keeps NaN and infinity from passing for results. Weights are looked at as they are read, while each piece is still in
// the processor's cache, and so even a fault that no prompt would reach is found.
#pragma once

#include "quern/weight.hpp"

namespace quern::llm {

/// The same weight, but reading a value that is not finite throws a FileError that names it and its `file`.
Weight finite(const Weight& stored, std::string file);

/// Throws a NumericError unless the logits that follow the token at `position` are all finite.
void check_logits(std::span<const float> logits, std::int64_t position);

}  // namespace quern::llm

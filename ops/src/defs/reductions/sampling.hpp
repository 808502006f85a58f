#pragma once

#include <array>

namespace quern::detail {

/// The inputs of `sample_logits` that follow the logits. Each has a value for every row, or broadcasts to that.
inline constexpr std::array sampling_settings{"draws", "temperature", "top_k", "top_p", "min_p"};

}  // namespace quern::detail

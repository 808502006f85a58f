#pragma once

#include <map>

#include "quern/weight.hpp"

namespace quern::detail {

/// The bytes of a safetensors file. Throws an ArgumentError for a block type, or for a name that the format cannot
/// hold.
std::string to_safetensors(std::vector<Weight> weights, const std::map<std::string, std::string>& metadata);

}  // namespace quern::detail

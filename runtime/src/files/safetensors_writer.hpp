#pragma once

#include <map>
#include <ostream>

#include "quern/weight.hpp"

namespace quern::detail {

/// Throws an ArgumentError for a block type, for a name that the format cannot hold, or for a header that passes the
/// reader's limits.
void write_safetensors(std::ostream& file, std::vector<Weight> weights,
                       const std::map<std::string, std::string>& metadata);

}  // namespace quern::detail

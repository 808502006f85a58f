#pragma once

#include "quern/weight_file.hpp"

namespace quern::detail {

/// Returns `file`. If that is a checkpoint, its version and its checksum are checked first. A fault is a FileError.
WeightFile verified(WeightFile file);

}  // namespace quern::detail

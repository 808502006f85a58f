#pragma once

#include "quern/device.hpp"

namespace quern::detail {

/// Fills what the options leave open from the environment. The result always has a cache directory.
DeviceOptions with_defaults(DeviceOptions options);

}  // namespace quern::detail

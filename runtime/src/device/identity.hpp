#pragma once

#include "quern/capabilities.hpp"

namespace quern::detail {

/// Lifts the limit on one buffer where the driver can be asked to.
Capabilities with_large_buffers(Capabilities device);
/// Throws an ArgumentError that lists the families.
Family parse_family(std::string_view name);

}  // namespace quern::detail

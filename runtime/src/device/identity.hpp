#pragma once

#include "quern/capabilities.hpp"

namespace quern::detail {

/// Lifts the limit on one buffer where the driver can be asked to.
Capabilities with_large_buffers(Capabilities device);
/// Throws an ArgumentError that lists the families.
Family parse_family(std::string_view name);

/// What to tell a user whose NVIDIA library has no ICD file.
constexpr std::string_view nvidia_icd_advice =
    "NVIDIA's OpenCL library is installed but offers no device. If /etc/OpenCL/vendors has no file for it, run as "
    "root: "
    "mkdir -p /etc/OpenCL/vendors && echo libnvidia-opencl.so.1 > /etc/OpenCL/vendors/nvidia.icd";

}  // namespace quern::detail

// Devices for the tests of plans with several stages.
#pragma once

#include "tests/support/device.hpp"

namespace quern::test {

struct DeviceList {
    std::string name;
    std::vector<Device> devices;
};

/// Devices of `device()`'s platform that have not been used yet. Where it has too few, some stand for the same one.
std::vector<Device> fresh_devices(std::size_t count);
/// Two such devices that claim to have only this much memory.
std::vector<Device> small_devices(std::int64_t memory_bytes, std::int64_t max_allocation_bytes);

/// Three devices each: with one OpenCL context, with a context each, and, where both are present, a GPU and PoCL.
const std::vector<DeviceList>& device_lists();
/// The best GPU and then PoCL, or nothing.
std::vector<Device> gpu_and_pocl();

}  // namespace quern::test

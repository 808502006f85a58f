// What Quern itself costs the host.
#pragma once

#include "quern/device.hpp"

namespace quern::bench {

/// The seconds that planning a transformer-like graph of at least so many nodes takes. Nothing is compiled.
double planning_seconds(const Capabilities& device, std::size_t nodes);

/// Medians, from the first enqueue until the device is idle.
struct LaunchCost {
    double plan_microseconds = 0, bare_microseconds = 0;
};
/// Runs a plan of so many tiny steps, and in turn enqueues the same kernel as often with nothing around it.
LaunchCost launch_cost(const Device& device, int steps);

}  // namespace quern::bench

#pragma once

#include "common/command_line.hpp"

namespace quern::bench {

/// `quern-bench ops`: the speed of each variant beside the device's limits, and what the planner costs the host.
void add_ops_command(programs::Command& program);

}  // namespace quern::bench

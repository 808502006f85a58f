#pragma once

#include "common/command_line.hpp"

namespace quern::bench {

/// `quern-bench hop`: what it costs to hand a value from one stage to the next.
void add_hop_command(programs::Command& program);

}  // namespace quern::bench

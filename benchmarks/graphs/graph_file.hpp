#pragma once

#include "common/command_line.hpp"

namespace quern::bench {

/// `quern-bench graph`.
void add_graph_command(programs::Command& program);

}  // namespace quern::bench

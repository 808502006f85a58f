#pragma once

#include "common/command_line.hpp"

namespace quern::bench {

void add_planning_command(programs::Command& program);

}  // namespace quern::bench

#pragma once

#include "common/command_line.hpp"

namespace quern::bench {

/// `quern-bench tune`: finds the fastest values of a language model's knobs, and stores them for the device.
void add_tune_command(programs::Command& program);

}  // namespace quern::bench

#pragma once

#include <functional>
#include <set>

#include "tests/support/driver.hpp"

namespace quern::test {

enum class Outage : bool { one_call, all_later_calls };

struct SweepReport {
    int calls = 0, errors = 0;
    /// Those that were the last to fail in some attempt.
    std::set<std::string> functions{};
};

/// Repeats `attempt`, with its first OpenCL call failing, then its second, and so on to its last. Each time it must
/// throw a DeviceError or return true, which says that its results are right. `recovers` follows with a sound driver,
/// and must return true as well. Neither may leave an OpenCL object behind.
SweepReport sweep_failures(
    Outage outage, const std::function<bool()>& attempt, const std::function<bool()>& recovers = [] { return true; });

}  // namespace quern::test

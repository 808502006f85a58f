#pragma once

#include <cstdint>
#include <functional>

namespace quern::detail {

/// Calls `work(i)` for each i below `count`, on all cores. The first exception stops it and is thrown again.
/// Inside another such loop, whose threads already fill the cores, it runs on the calling thread.
void parallel_for(std::int64_t count, const std::function<void(std::int64_t)>& work);

}  // namespace quern::detail

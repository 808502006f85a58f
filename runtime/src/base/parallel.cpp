#include "runtime/src/base/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

namespace quern::detail {

void parallel_for(std::int64_t count, const std::function<void(std::int64_t)>& work) {
    thread_local bool inside_loop = false;
    if (inside_loop || count <= 1) {
        for (std::int64_t i = 0; i < count; ++i) work(i);
        return;
    }
    std::atomic<std::int64_t> next = 0;
    std::mutex mutex;
    std::exception_ptr error;
    const auto take_turns = [&] {
        inside_loop = true;
        try {
            for (std::int64_t i = next++; i < count; i = next++) work(i);
        } catch (...) {
            next = count;
            const std::scoped_lock lock(mutex);
            if (!error) error = std::current_exception();
        }
        inside_loop = false;
    };
    {
        // These join when they go. libc++ has std::jthread only from version 20.
        std::vector<std::future<void>> helpers;
        const auto threads = std::min<std::int64_t>(count, std::thread::hardware_concurrency());
        for (std::int64_t i = 1; i < threads; ++i) helpers.push_back(std::async(std::launch::async, take_turns));
        take_turns();
    }
    if (error) std::rethrow_exception(error);
}

}  // namespace quern::detail

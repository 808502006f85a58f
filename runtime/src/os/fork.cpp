#include "runtime/src/os/fork.hpp"

#include <atomic>

#include "quern/error.hpp"

#ifndef _WIN32
#include <pthread.h>
#endif

namespace quern::detail {
namespace {

std::atomic<bool> has_forked = false;

}  // namespace

void watch_for_forks() {
    refuse_forked_child();
#ifndef _WIN32
    // A static's guard would be one more lock that a fork could leave held. Watching twice does no harm.
    static std::atomic<bool> is_watching = false;
    if (!is_watching) is_watching = pthread_atfork(nullptr, nullptr, [] { has_forked = true; }) == 0;
#endif
}

bool is_forked_child() { return has_forked; }

void refuse_forked_child() {
    if (!has_forked) return;
    throw DeviceError(
        "this process is the child of a fork that came after OpenCL was first used, and drivers do not survive a "
        "fork; fork before any device is opened or listed, or start the child with exec");
}

}  // namespace quern::detail

#include "common/progress_line.hpp"

#include <fmt/core.h>

#include "common/os.hpp"

namespace quern::programs {

using namespace std::chrono_literals;

void ProgressLine::update(std::string_view task, std::int64_t done, std::int64_t total) {
    if (done >= total) {
        erase();
        return;
    }
    const bool terminal = is_terminal(stderr);
    const auto now = std::chrono::steady_clock::now();
    if (task == task_ && now - shown_at_ < (terminal ? 100ms : 5000ms)) return;
    task_ = task;
    shown_at_ = now;
    erase();
    fmt::print(stderr, "{}: {}%{}", task, 100 * done / total, terminal ? "" : "\n");
    on_screen_ = terminal;
}

void ProgressLine::erase() {
    if (on_screen_) std::fputs("\r\x1b[K", stderr);
    on_screen_ = false;
}

}  // namespace quern::programs

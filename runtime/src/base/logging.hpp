#pragma once

#include <fmt/core.h>

#include "quern/log.hpp"

namespace quern::detail {

void log_text(LogLevel level, std::string_view text);

template <class... Args>
void log(LogLevel level, fmt::format_string<Args...> message, Args&&... args) {
    log_text(level, fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace quern::detail

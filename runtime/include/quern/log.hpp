#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace quern {

/// How much a message matters, least first. `off` is above them all.
enum class LogLevel : std::uint8_t { debug, info, warning, error, off };

/// Drops messages below `level`. The default is `warning`, or the level that QUERN_LOG names.
void set_log_level(LogLevel level);

/// Sends messages to `handler`, from any thread but one at a time. An empty handler restores standard error.
void set_log_handler(std::function<void(LogLevel, std::string_view)> handler);

}  // namespace quern

#pragma once

#ifdef _WIN32

#include <windows.h>

#include <system_error>

namespace quern::detail {

/// As an errno where there is one, since Windows's own messages are in the user's code page.
inline std::error_code last_error() {
    const std::error_condition error = std::system_category().default_error_condition(static_cast<int>(GetLastError()));
    return {error.value(), error.category()};
}

}  // namespace quern::detail

#endif

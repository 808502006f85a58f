#pragma once

#include <fmt/core.h>

#include "quern/error.hpp"

namespace quern::detail {

template <class Kind, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
    throw Kind(fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace quern::detail

#pragma once

#include <fmt/core.h>

#include "quern/error.hpp"

namespace quern::detail {

/// Sizes and tensor types go into a message as their text. A formatter for them could clash with an app's own.
template <class T>
decltype(auto) shown(const T& value) {
    if constexpr (requires { value.to_string(); })
        return value.to_string();
    else
        return value;
}
template <class... Args>
using MessageFormat = fmt::format_string<decltype(shown(std::declval<const Args&>()))...>;

template <class Kind, class... Args>
[[noreturn]] void fail(MessageFormat<Args...> message, const Args&... args) {
    throw Kind(fmt::format(message, shown(args)...));
}

}  // namespace quern::detail

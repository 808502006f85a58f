#pragma once

#include <fmt/core.h>

#include <quern/error.hpp>

namespace quern::llm::jinja {

/// A template is malformed, goes wrong, passes a limit, or needs something that is not implemented.
class Failure : public Error {
public:
    using Error::Error;
};

/// A template called raise_exception. The message is its own.
class Refusal : public Error {
public:
    using Error::Error;
};

template <class... Parts>
[[noreturn]] void fail(fmt::format_string<Parts...> message, Parts&&... parts) {
    throw Failure(fmt::format(message, std::forward<Parts>(parts)...));
}

/// For what jinja2 can do and this interpreter cannot.
[[noreturn]] inline void unsupported(std::string_view construct) { fail("{} is not supported", construct); }

}  // namespace quern::llm::jinja

#pragma once

#include "quern/error.hpp"
#include "tests/support/catch.hpp"

namespace quern::test {

/// The message of the `Kind` that `action` throws. Other exceptions pass through.
template <class Kind, class Action>
std::string message_of(const Action& action) {
    try {
        action();
    } catch (const Kind& error) {
        return error.what();
    }
    return "(nothing was thrown)";
}

}  // namespace quern::test

/// Checks that a statement throws a `Kind` whose message holds `text`.
#define CHECK_ERROR(Kind, text, ...) \
    CHECK_THAT(::quern::test::message_of<Kind>([&] { __VA_ARGS__; }), ContainsSubstring(text))

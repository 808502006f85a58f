#include "quern/version.hpp"

#include <fmt/core.h>

#include <string>

namespace quern {

std::string_view version() {
    static const std::string text =
        fmt::format("{}.{}.{}", QUERN_VERSION_MAJOR, QUERN_VERSION_MINOR, QUERN_VERSION_PATCH);
    return text;
}

}  // namespace quern

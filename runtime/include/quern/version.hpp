#pragma once

#include <string_view>

/// The version of these headers, for `#if`. The build and the packages take theirs from here.
#define QUERN_VERSION_MAJOR 1
#define QUERN_VERSION_MINOR 0
#define QUERN_VERSION_PATCH 0

namespace quern {

/// The version of the library that is running, as "major.minor.patch".
std::string_view version();

}  // namespace quern

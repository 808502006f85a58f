// Lets an app write an ordinary `kernel`, and still pass its arguments by name.
#pragma once

#include <optional>

#include "ops/src/core/traits.hpp"

namespace quern::detail {

/// The launch's source, in which the kernel has become `signature`, and its own parameters local variables that take
/// the arguments of their names. Lines keep their numbers. Nothing if the launch's function is not a `kernel`.
///
/// Throws a BuildError for a parameter that no argument fits.
std::optional<std::string> with_named_arguments(const Launch& launch, std::string_view signature);

}  // namespace quern::detail

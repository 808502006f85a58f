#pragma once

#include <quern/atomic_file.hpp>

namespace quern::programs {

using quern::AtomicFile;

}  // namespace quern::programs

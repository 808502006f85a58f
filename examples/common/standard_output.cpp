#include "common/standard_output.hpp"

#include <cerrno>
#include <cstdio>
#include <quern/error.hpp>
#include <system_error>

namespace quern::programs {

void flush_standard_output() {
    if (std::fflush(stdout) != 0)
        throw FileError("cannot write to standard output: " + std::generic_category().message(errno));
    if (std::ferror(stdout) != 0) throw FileError("cannot write to standard output");
}

}  // namespace quern::programs

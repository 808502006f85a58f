#pragma once

#include <string_view>

namespace quern::programs {

/// Whether `name`, joined to a folder, names an ordinary file in that folder on every system. A name that comes from a
/// file or a server must pass this first.
bool is_file_name(std::string_view name);

}  // namespace quern::programs

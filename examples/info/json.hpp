#pragma once

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace quern::info {

using Json = nlohmann::ordered_json;

/// Names come from files and drivers, so bytes that are not UTF-8 are replaced. A negative indent gives one line.
inline std::string to_text(const Json& value, int indent = -1) {
    return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

/// With control characters escaped, so that a file cannot steer the terminal.
inline std::string printable(const std::string& name) {
    const std::string quoted = to_text(name);
    return quoted.substr(1, quoted.size() - 2);
}

inline void print_json(const Json& value) { fmt::print("{}\n", to_text(value, 2)); }

}  // namespace quern::info

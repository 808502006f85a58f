#pragma once

#include <nlohmann/json.hpp>

namespace quern::bench {

using Json = nlohmann::ordered_json;

/// Names come from files and drivers, so bytes that are not UTF-8 are replaced.
inline std::string text_of(const Json& report) {
    return report.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace quern::bench

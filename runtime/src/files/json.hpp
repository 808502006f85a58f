// The JSON in safetensors and graph files.
#pragma once

#include <nlohmann/json.hpp>

namespace quern::detail {

/// Throws a FileError if the text is malformed, has a key twice in an object, or passes a limit. It builds no tree, so
/// a refusal costs little. `role` is what errors call the text, as "header".
void check_json(std::string_view text, std::string_view role);

/// The tree of a text that passes `check_json`.
nlohmann::json parse_json(std::string_view text, std::string_view role);

}  // namespace quern::detail

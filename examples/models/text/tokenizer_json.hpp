// What the readers of a folder's JSON files share.
#pragma once

#include <nlohmann/json.hpp>
#include <stdexcept>

#include "models/text/vocabulary.hpp"

namespace quern::llm {

/// Becomes a FileError that names the file.
class UnsupportedSetting : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// Null if it is missing.
const nlohmann::json& json_field(const nlohmann::json& object, const char* key);
/// False if it is missing, null, false, zero or empty.
bool is_set(const nlohmann::json& object, const char* key);
void require_unset(const nlohmann::json& object, std::initializer_list<const char*> keys);

/// Makes `token` the added token that `description` describes.
void read_added_token(const nlohmann::json& description, Token token, bool is_special, Vocabulary& vocabulary);
/// Reads the contents of tokenizer.json.
void read_tokenizer_json(const nlohmann::json& tokenizer, Vocabulary& vocabulary);

}  // namespace quern::llm

// Which files make up a model, as far as their names tell.
#pragma once

#include <array>
#include <filesystem>
#include <set>
#include <string>
#include <vector>

namespace quern::programs {

constexpr const char* config_file = "config.json";
constexpr const char* tokenizer_file = "tokenizer.json";
constexpr const char* weights_file = "model.safetensors";
constexpr const char* shard_index_file = "model.safetensors.index.json";
/// What a folder may hold beside its tokenizer, on how text or sound becomes its input.
inline constexpr std::array tokenizer_companions{
    "tokenizer_config.json", "generation_config.json", "special_tokens_map.json", "added_tokens.json",
    "chat_template.jinja",   "chat_template.json",     "preprocessor_config.json"};

/// The files that an index of shards names. Throws a FileError.
std::set<std::string> shards_in(const std::filesystem::path& index);

/// A GGUF file's name taken apart: "m-00002-of-00003.gguf" has the stem "m" and 3 parts, and "m.gguf" has 0.
struct GgufName {
    explicit GgufName(const std::string& name);
    /// The names of all its parts in order, or its own.
    std::vector<std::string> files() const;

    std::string stem;
    int parts = 0;
};

/// Every file that the model at `path` has or would be read with: a Hugging Face folder's, or a GGUF file's parts.
std::vector<std::filesystem::path> files_of_model(const std::string& path);

/// Whether `name`, joined to a folder, names an ordinary file in that folder on every system. A name that comes from a
/// file or a server must pass this first.
bool is_file_name(std::string_view name);

}  // namespace quern::programs

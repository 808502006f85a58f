// Which of a repository's GGUF files a name such as owner/name:Q4_K_M asks for.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "common/model_files.hpp"

namespace quern::llm {

/// The models among these files, once each however many parts they have. Image encoders, draft heads and importance
/// files are none, and a model that is there both whole and in parts counts as whole.
std::vector<programs::GgufName> gguf_models_in(std::span<const std::string> files);

/// The models that `tag` names best, in any letter case: by their path, or else by the end of their name, or else by
/// whole words within it. An empty tag names all.
std::vector<programs::GgufName> models_named(std::string_view tag, std::span<const programs::GgufName> models);

/// The one model that `tag` names. Otherwise it throws a UsageError that lists what there is to choose from.
programs::GgufName choose_gguf(const std::string& repository, std::string_view tag,
                               std::span<const programs::GgufName> models);

}  // namespace quern::llm

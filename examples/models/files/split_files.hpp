// Weights that lie in several files. A part that is missing is a FileError that names it.
#pragma once

#include "quern/weight_file.hpp"

namespace quern::llm {

/// A GGUF file or, given any part of a split one, all the parts as one.
WeightFile open_gguf(const std::filesystem::path& path);

/// A Hugging Face folder's model.safetensors, or all the shards that its index lists, as one.
WeightFile open_safetensors(const std::filesystem::path& folder);

}  // namespace quern::llm

// Hugging Face folders, seen as the GGUF files that llama.cpp's converter would make of them.
#pragma once

#include "models/files/checkpoint.hpp"

namespace quern::llm {

/// GGUF's settings for a folder's config.json.
Metadata translated_settings(const std::filesystem::path& folder);

/// Each of the folder's tensors is translated, or known to change nothing, or refused by name.
Checkpoint open_hugging_face(const std::filesystem::path& folder);

}  // namespace quern::llm

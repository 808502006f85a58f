#pragma once

#include "models/architectures/model.hpp"

namespace quern::llm {

/// Is told the bytes of weights that have been written, and their total.
using WriteProgress = std::function<void(std::int64_t done, std::int64_t total)>;

/// Writes GGUF version 3, reading the weights a few rows at a time. Numbers get the 32-bit types that llama.cpp
/// expects. The file takes its name only when it is whole.
void write_gguf(const std::filesystem::path& path, const Metadata::Items& settings,
                const std::vector<NamedWeight>& weights, const WriteProgress& on_progress = {},
                const Metadata::NestedLists& nested_lists = {});

}  // namespace quern::llm

// Saving tensors, such as a model's parameters and its optimiser's state, as safetensors files.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "quern/tensor.hpp"

namespace quern {

/// Tensors under the names that they have in a file.
using NamedTensors = std::map<std::string, Tensor>;
/// What an app keeps in a checkpoint or a graph file for its own use, such as its place in the data.
using Notes = std::map<std::string, std::string>;

/// Writes a safetensors file, which replaces the old one only once it is whole and on the disk. No run may change the
/// tensors meanwhile. Throws a FileError, or an ArgumentError for a block type, which safetensors lacks.
void save_checkpoint(const std::filesystem::path& path, const NamedTensors& tensors, const Notes& notes = {});

/// Fills each tensor from the one of its name, and ignores the file's others. If the file is damaged, or one is
/// missing or has another type or shape, this throws a FileError and changes none.
Notes load_checkpoint(const std::filesystem::path& path, const NamedTensors& tensors);

}  // namespace quern

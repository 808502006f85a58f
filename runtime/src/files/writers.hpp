// Writing files of tensors, which are read in pieces so that a model need not fit in the host's memory.
#pragma once

#include <filesystem>
#include <map>

#include "quern/tensor.hpp"
#include "quern/weight.hpp"
#include "runtime/src/files/header.hpp"

namespace quern::detail {

/// Gives `take` all the weight's bytes in order, in pieces of whole rows.
void for_each_piece(const Weight& weight, const std::function<void(Bytes)>& take);
/// A weight that holds what the tensor does at the time of each read.
Weight weight_reading(std::string name, const Tensor& tensor);

/// Gives `take` the bytes of a safetensors file in order. Throws an ArgumentError for a block type, for a name that the
/// format cannot hold, or for a header that passes the reader's limits.
void encode_safetensors(std::vector<Weight> weights, const std::map<std::string, std::string>& metadata,
                        const std::function<void(Bytes)>& take);
/// The same into an AtomicFile.
void write_safetensors(const std::filesystem::path& path, std::vector<Weight> weights,
                       const std::map<std::string, std::string>& metadata = {});

}  // namespace quern::detail

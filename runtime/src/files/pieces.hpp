// How the writers of files read their tensors, so that a model need not fit in the host's memory.
#pragma once

#include "quern/tensor.hpp"
#include "runtime/src/files/header.hpp"

namespace quern::detail {

/// Gives `take` all the weight's bytes in order, in pieces of whole rows.
void for_each_piece(const Weight& weight, const std::function<void(Bytes)>& take);
/// A weight that holds what the tensor does at the time of each read.
Weight weight_reading(std::string name, const Tensor& tensor);

}  // namespace quern::detail

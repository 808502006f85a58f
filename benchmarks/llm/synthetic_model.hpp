#pragma once

#include "quern/weight_file.hpp"

namespace quern::bench {

/// A Llama of a well-known shape with random weights of `type`, laid out as in a GGUF file that llama.cpp quantized.
/// Rows are made when they are read, and are the same each time. Throws a UsageError for a shape that does not exist or
/// that the type's blocks do not divide.
WeightFile synthetic_model(std::string_view shape, Type type);

std::string synthetic_shape_names();

}  // namespace quern::bench

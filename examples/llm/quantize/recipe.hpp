#pragma once

#include "llm/quantize/importance.hpp"
#include "models/architectures/model.hpp"

namespace quern::llm {

/// Which type each of a model's matrices gets.
struct Recipe {
    /// The layers in which the value and down matrices, which suffer most, get the finer type.
    enum class Spared : std::uint8_t { none, first_eighth, ends_and_every_third, all };

    Type type;
    /// GGUF's general.file_type.
    std::int64_t file_type;
    Spared spared = Spared::none;
    Type finer = q6_k;
};

/// A float or block type, or a mix such as q4_k_m, in any letter case. Throws an ArgumentError that lists the names.
Recipe parse_recipe(std::string_view name);

/// The model's stored weights, each converted when it is read, and its spare ones as they are. Throws an Error if the
/// importance belongs to another model, or is missing for a matrix whose type needs it.
std::vector<NamedWeight> apply_recipe(const Recipe& recipe, const Model& model, const Importance& importance = {});

}  // namespace quern::llm

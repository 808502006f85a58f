// A tiny model's settings and tensors, for a test to change before it loads them.
#pragma once

#include "tests/examples/models/tiny_models.hpp"

namespace quern::llm::tiny {

using Tensors = std::map<std::string, Weight>;

/// The rows of matrices, or the values of vectors, one after another. Stacks are joined matrix by matrix.
Weight joined(const std::vector<Weight>& parts);
Weight filled(const Extents& shape, float value);
/// As f32, with one value replaced.
Weight with_value(const Weight& weight, std::size_t at, float value);

/// A fixture's folder as the GGUF file that `quantize` makes of it.
struct EditedGguf {
    explicit EditedGguf(const std::string& fixture);

    /// `key` is without the architecture's name.
    EditedGguf& set(const std::string& key, const Metadata::Item& value);
    EditedGguf& erase(const std::string& key);
    /// Replaces tensors of a layer by one that holds them all.
    void fuse(int layer, const std::vector<std::string>& names, const std::string& fused);

    Model load(const LoadOptions& options = {}) const;
    std::vector<float> logits() const { return logits_on_host(load(), expected.tokens); }
    /// How far its logits are from transformers' for the fixture.
    double error() const { return worst_error(logits(), expected.logits); }

    Expected expected;
    Metadata::Items settings;
    Tensors tensors;
};

/// A fixture's folder, with transformers' names.
struct EditedFolder {
    explicit EditedFolder(const std::string& fixture);

    /// Merges a JSON object into the config. Its nulls are kept.
    EditedFolder& set(const std::string& json);
    EditedFolder& erase(const std::string& key);

    /// Saves the tensors first.
    Checkpoint open() const;
    Model load() const { return load_model(open()); }
    double error() const { return worst_error(logits_on_host(load(), expected.tokens), expected.logits); }

    Expected expected;
    ScratchModel folder;
    Tensors tensors;
};

}  // namespace quern::llm::tiny

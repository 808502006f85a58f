#pragma once

#include "models/files/checkpoint.hpp"
#include "quern/value.hpp"

namespace quern::llm {

class Pass;

struct Dimensions {
    std::int64_t vocabulary = 0;
    /// The most tokens that the model can see at once.
    std::int64_t context = 0;
    std::int64_t layers = 0;
    std::int64_t width = 0;
    std::int64_t heads = 0;
    std::int64_t kv_heads = 0;
    std::int64_t head_width = 0;
    /// Whether a token sees only those before it. If not, a sequence must be read in one run.
    bool causal = true;
};

struct NamedWeight {
    /// GGUF's name for it.
    std::string name;
    Weight weight;
};

/// A language model with no device in it. Its sessions on one device share its weights.
struct Model {
    /// GGUF's name for it.
    std::string architecture;
    Dimensions dimensions;
    /// Adds the whole network to the pass's graph, and returns its logits.
    std::function<Value(Pass&)> forward;
    /// All that it took from its checkpoint, unconverted.
    std::vector<NamedWeight> stored;
    /// The checkpoint's other weights, which change no logits, such as a classifier's.
    std::vector<NamedWeight> spare{};
};

struct LoadOptions {
    /// Convert the matrices to this type as they are placed. Default: keep them as they are stored.
    std::optional<Type> quant{};
};

/// Every weight, and every setting of the architecture, is used or known to change nothing. Otherwise, and for any
/// other fault, it throws a FileError that names the cause.
Model load_model(const Checkpoint& checkpoint, const LoadOptions& options = {});

/// Throws the FileError that loading would, if a config.json alone shows that Quern cannot run its model.
void check_config(const std::filesystem::path& config_json);
/// The same for the settings of a GGUF file.
void check_settings(const Metadata& gguf);

}  // namespace quern::llm

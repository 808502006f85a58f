#pragma once

#include <filesystem>

#include "models/blocks/blocks.hpp"

namespace quern::whisper {

/// Keys and values, as [tokens, heads, width].
struct Memory {
    Value keys, values;
};

struct Attention {
    llm::LayerNorm norm;
    llm::Linear query, key, value, output;
    std::int64_t heads;

    Memory remember(const Value& x) const;
    Value operator()(const Value& normed, const Memory& memory, bool causal = false) const;
};

struct FeedForward {
    llm::LayerNorm norm;
    llm::Linear up, down;

    Value operator()(const Value& x) const { return down(gelu_erf(up(norm(x)))); }
};

struct Encoder {
    struct Convolution {
        Weight filters, bias;
    };
    struct Layer {
        Attention attention;
        FeedForward feed_forward;
    };
    Convolution first, second;
    Weight positions;
    std::vector<Layer> layers;
    llm::LayerNorm norm;

    /// From features[bands, frames] to [frames / 2, width]. Attention takes its keys and values as `memory_type`.
    Value operator()(const Value& features, Type memory_type) const;
};

struct Decoder {
    struct Layer {
        Attention attention, cross_attention;
        FeedForward feed_forward;
    };
    Weight embedding, positions;
    std::vector<Layer> layers;
    llm::LayerNorm norm;
    Weight output;

    /// The logits after `tokens`. `sound` is each layer's memory of the encoder's result, and `with_past` puts the
    /// rows of earlier tokens before its own.
    Value operator()(const Value& tokens, const Value& places, const std::vector<Memory>& sound,
                     const std::function<Value(const Value&)>& with_past) const;
};

struct Model {
    /// A Hugging Face folder. Matrices are converted to `type`, if there is one.
    static Model open(const std::filesystem::path& folder, std::optional<Type> type);
    /// Throws the FileError that `open` would, if the folder's config.json alone shows that it cannot be run.
    static void check_config(const std::filesystem::path& folder);

    Encoder encoder;
    Decoder decoder;

    std::int64_t bands() const { return encoder.first.filters.shape()[1]; }
    /// The frames that the encoder takes at once.
    std::int64_t window() const { return 2 * encoder.positions.rows(); }
    std::int64_t context() const { return decoder.positions.rows(); }
    std::int64_t vocabulary() const { return decoder.output.rows(); }
};

}  // namespace quern::whisper

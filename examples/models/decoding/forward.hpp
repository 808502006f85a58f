// What a `Session` of one sequence and a `Batch` of many share.
#pragma once

#include "models/architectures/model.hpp"
#include "models/decoding/sampler.hpp"
#include "quern/cluster.hpp"

namespace quern::llm {

struct SessionOptions {
    /// The most tokens in a sequence. It is cut to the model's own limit.
    std::int64_t context = 4096;
    /// The most tokens of a sequence in one run of the plan.
    std::int64_t batch = 512;
    Logits logits = Logits::last;
    /// Default: f32 with `Precision::exact`, and otherwise f16.
    std::optional<Type> cache_type{};
    CompileOptions compile{};
    /// With this, the session is rank 0's, on one device, and the other ranks call `serve_session`.
    std::shared_ptr<Cluster> cluster{};
    /// Hides later keys by a mask that each run is given, as ggml's and ONNX's graphs do. The logits are the same.
    bool masked = false;
    /// How many of a sequence's latest marks count. Each takes the memory of its recurrent states and its windows.
    std::int64_t marks = 0;
    /// The lengths of the feeds that are known to come. If there are any, a session on one device starts with only
    /// their kernels, and builds others in the first feed that needs them.
    std::vector<std::int64_t> feeds{};
    /// With this, the device chooses the next token, and the logits stay there.
    std::optional<SamplerOptions> sampling{};
};

/// Those of a pass that reads one of so many sequences. Throws an ArgumentError if the options do not suit the model.
Pass::Options pass_options(const Dimensions& dimensions, const SessionOptions& options, std::int64_t sequences = 1);

/// Throws an ArgumentError if there is no token, or one that the model does not know.
void check_tokens(std::span<const Token> tokens, const Dimensions& dimensions);

/// A model's whole pass, up to its logits or the tokens that are chosen from them.
struct Forward {
    Forward(const Model& model, const Device& device, const Pass::Options& sizes, const SessionOptions& options,
            std::vector<Tensor> states = {});

    /// The plan starts with the kernels of feeds of these lengths, or if there are none, with those of the options.
    Plan compile(const std::vector<Device>& devices, const SessionOptions& options,
                 std::span<const std::int64_t> feeds);

    Pass pass;
    std::optional<Sampler> sampler;
    Value output;
};

/// Whether that much memory leaves some of a device's to spare, and a cache of so many tokens fits one buffer.
bool fits_memory(const MemoryUse& use, const Capabilities& capabilities);
bool fits_buffer(const Dimensions& dimensions, Type cache_type, std::int64_t tokens, const Capabilities& capabilities);

}  // namespace quern::llm

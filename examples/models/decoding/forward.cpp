#include "models/decoding/forward.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "models/decoding/ledger.hpp"
#include "quern/error.hpp"

namespace quern::llm {
namespace {

/// The driver, and whatever else uses the device, need the rest.
constexpr double usable_share_of_memory = 0.85;

std::int64_t at_least_one(std::string_view what, std::int64_t tokens) {
    if (tokens < 1) throw ArgumentError(fmt::format("the {} must hold at least one token, not {}", what, tokens));
    return tokens;
}

}  // namespace

Pass::Options pass_options(const Dimensions& dimensions, const SessionOptions& options, std::int64_t sequences) {
    const Type cache_type = options.cache_type.value_or(options.compile.precision == Precision::exact ? f32 : f16);
    for (const std::int64_t width : {dimensions.head_width, dimensions.window_head_width}) {
        if (width % block_size(cache_type) == 0) continue;
        throw ArgumentError(
            fmt::format("a {} KV cache needs heads that are a multiple of {} wide, but the model's are {}",
                        name_of(cache_type), block_size(cache_type), width));
    }
    const std::int64_t context = std::min(at_least_one("context", options.context), dimensions.context);
    return {.context = context,
            .batch = std::min(at_least_one("batch", options.batch), context),
            .cache_type = cache_type,
            .logits = options.logits,
            .masked = options.masked,
            .holders = Ledger::holders_for(sequences, options.marks)};
}

void check_tokens(std::span<const Token> tokens, const Dimensions& dimensions) {
    if (tokens.empty()) throw ArgumentError("there are no tokens to feed");
    for (const Token token : tokens)
        if (token < 0 || token >= dimensions.vocabulary)
            throw ArgumentError(
                fmt::format("token id {} is outside the vocabulary of {}", token, dimensions.vocabulary));
}

Forward::Forward(const Model& model, const Device& device, const Pass::Options& sizes, const SessionOptions& options,
                 std::vector<Tensor> states)
    : pass(model.dimensions, device, sizes, std::move(states)), output(model.forward(pass)) {
    if (options.sampling) output = sampler.emplace(pass.graph(), output, *options.sampling, sizes.context).tokens();
}

Plan Forward::compile(const std::vector<Device>& devices, const SessionOptions& options,
                      std::span<const std::int64_t> feeds) {
    CompileOptions wishes = options.compile;
    if (!feeds.empty()) wishes.on_demand = true, wishes.prepare_for.clear();
    // A feed takes whole batches, and then what remains.
    const Size& tokens = pass.ids().size(0);
    for (const std::int64_t length : feeds) {
        if (length >= tokens.max()) wishes.prepare_for.push_back({{tokens, tokens.max()}});
        if (length % tokens.max() > 0) wishes.prepare_for.push_back({{tokens, length % tokens.max()}});
    }
    return options.cluster ? quern::compile(pass.graph(), {output}, devices.front(), options.cluster, wishes)
                           : quern::compile(pass.graph(), {output}, devices, wishes);
}

bool fits_memory(const MemoryUse& use, const Capabilities& capabilities) {
    return static_cast<double>(use.total()) <= usable_share_of_memory * static_cast<double>(capabilities.memory_bytes);
}

bool fits_buffer(const Dimensions& dimensions, Type cache_type, std::int64_t tokens, const Capabilities& capabilities) {
    const Dimensions& d = dimensions;
    const std::int64_t row = std::max(d.kv_heads * d.head_width, d.window_kv_heads * d.window_head_width);
    return bytes_of(cache_type, row) <= capabilities.max_allocation_bytes / tokens;
}

}  // namespace quern::llm

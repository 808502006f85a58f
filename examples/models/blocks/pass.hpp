#pragma once

#include "models/decoding/session.hpp"
#include "quern/ops.hpp"

namespace quern::llm {

/// The graph of one forward pass: `tokens` new tokens after `past` that are in the KV cache.
class Pass {
public:
    struct Options {
        std::int64_t context = 0;
        std::int64_t batch = 0;
        Type cache_type = f16;
        Logits logits = Logits::last;
    };
    Pass(const Dimensions& dimensions, Device device, const Options& options);

    const Graph& graph() const { return graph_; }
    const Size& past() const { return past_; }
    /// Both are i32[tokens].
    const Value& ids() const { return ids_; }
    const Value& positions() const { return positions_; }

    Value weight(const Weight& weight) { return graph_.weight(weight); }
    /// [tokens, heads * head_width] as [tokens, heads, head_width].
    Value split_heads(const Value& x) const;
    /// Adds k and v to a cache of this layer's own, and attends to all that it holds. The rows that are
    /// `still_needed` come back, with their heads joined.
    Value attend(const Value& q, const Value& k, const Value& v, const AttentionOptions& options);
    /// Tokens never mix after the last layer's attention, so from there on only those that get logits are computed.
    Value still_needed(const Value& x) const;

private:
    Value cached(const Value& rows);

    Dimensions dimensions_;
    Device device_;
    Options options_;
    Graph graph_;
    Size tokens_, past_;
    Value ids_, positions_;
    std::int64_t layers_attended_ = 0;
};

}  // namespace quern::llm

#pragma once

#include <functional>
#include <map>

#include "quern/device.hpp"
#include "quern/graph.hpp"
#include "quern/ops.hpp"

namespace quern::llm {

using Token = std::int32_t;

/// Which of the tokens that were fed get logits.
enum class Logits : std::uint8_t { last, all };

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
    /// Of the layers with a window, where they differ from the others'. Otherwise zero.
    std::int64_t window_kv_heads = 0, window_head_width = 0;
    /// This many last layers have no cache of their own, and read those of earlier ones.
    std::int64_t sharing_layers = 0;
};

/// Each recurrent layer has a table of states. This row is never written, and so starts a sequence.
constexpr std::int32_t blank_state = 0;

/// The tokens in a page of a KV cache.
constexpr int page_tokens = 32;
constexpr std::int64_t pages_for(std::int64_t tokens) { return (tokens + page_tokens - 1) / page_tokens; }

/// What each run of a pass is told.
struct PassInputs {
    /// The pages of all the caches that have one window, or none.
    struct Pool {
        std::int64_t pages;
        /// i32[sequences, table_width]: each one's pages. i32[tokens]: the rows that the new tokens go to.
        Value table, rows;
    };
    /// Both are i32[sequences]: the rows of the tables that recurrent states are read from, and that they go to.
    struct StateRows {
        Value from, to;
    };

    /// The tokens that one sequence has before the run.
    Size past;
    /// Both are i32[tokens].
    Value ids, positions;
    /// With `masked`, f16[tokens, past + tokens] hides the later keys from each token, in place of `causal`.
    std::optional<Value> mask{};
    /// By their windows. If there are any, the other two are there too.
    std::map<std::optional<int>, Pool> pools{};
    std::optional<Size> table_width{};
    /// i32[sequences]: the tokens that each has after the run.
    std::optional<Value> lengths{};
    /// With `holders`, once a layer has recurred.
    std::optional<StateRows> state_rows{};
};

/// The graph of one forward pass: some new tokens of one sequence, or one new token of each of several.
class Pass {
public:
    struct Options {
        /// The most tokens in a sequence, and in a run that reads one.
        std::int64_t context = 0;
        std::int64_t batch = 0;
        Type cache_type = f16;
        Logits logits = Logits::last;
        bool masked = false;
        /// How many sequences, or earlier points of one, are kept at once. Each needs a recurrent state, and a window's
        /// pages. With none, a cache keeps all keys whatever its window, and a recurrent model's run must start at
        /// position 0 or where the last one ended.
        std::int64_t holders = 0;
        /// The pages that all sequences share. With none, there is one sequence, and its keys lie in order.
        std::int64_t pool_pages = 0;
        /// If above zero, a run has one token of each of up to so many sequences. That needs a pool and all logits.
        std::int64_t sequences = 0;
    };
    /// It works on the `states` of another pass of the model if it is given them, and otherwise makes its own.
    Pass(const Dimensions& dimensions, Device device, const Options& options, std::vector<Tensor> states = {});

    Graph& graph() { return graph_; }
    const PassInputs& inputs() const { return inputs_; }
    const Size& past() const { return inputs_.past; }
    const Value& ids() const { return inputs_.ids; }
    const Value& positions() const { return inputs_.positions; }
    /// The caches and the recurrent states.
    const std::vector<Tensor>& states() const { return states_; }

    Value weight(const Weight& weight) { return graph_.weight(weight); }
    /// x, which has a row for each token, as [sequences, tokens of each, row...].
    Value by_sequence(const Value& x, Shape row) const;
    /// Adds k and v, which are [tokens, heads, width], to a cache of this layer's own, and attends to all that it
    /// holds. The result has its heads joined.
    Value attend(const Value& q, const Value& k, const Value& v, const AttentionOptions& options);
    /// The same with the cache of the latest layer that has one and the same window.
    Value attend_again(const Value& q, AttentionOptions options);
    /// Takes `recurrence` from a state of this shape, which starts as zeros, to the next, and returns its result. Both
    /// have a first axis of sequences.
    Value recur(Extents shape, const std::function<Recurrence(const Value& state)>& recurrence);
    /// A recurrent layer says so when its states are written.
    void end_mixing() { ++layers_mixed_; }
    /// Once the last cache or state is written, only the tokens that get logits are computed.
    Value still_needed(const Value& x) const;

    /// What the embedding leaves for the layers: [tokens, layers, width].
    std::optional<Value> layer_inputs;

private:
    Size sequences() const { return options_.sequences > 0 ? tokens_ : 1; }
    Value next_state(Type type, Extents shape);
    /// Null for a cache that has the keys of one sequence in order.
    const PassInputs::Pool* pool_for(std::optional<int> window);
    Value cached(const Value& rows, std::optional<int> window);
    PassInputs::StateRows find_state_rows();
    /// The row that a run reads if it is told none. At a position without a state it is -1, which fails the run.
    Value row_at_position();

    Dimensions dimensions_;
    Device device_;
    Options options_;
    Graph graph_;
    Size tokens_;
    PassInputs inputs_;
    std::vector<Tensor> states_;
    std::size_t states_used_ = 0;
    std::optional<PassInputs::StateRows> state_rows_;
    /// The latest keys and values, by their window.
    std::map<std::optional<int>, std::pair<Value, Value>> caches_;
    std::int64_t layers_mixed_ = 0;
};

}  // namespace quern::llm

#include "models/blocks/pass.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "quern/error.hpp"

namespace quern::llm {

Pass::Pass(const Dimensions& dimensions, Device device, const Options& options, std::vector<Tensor> states)
    : dimensions_(dimensions),
      device_(std::move(device)),
      options_(options),
      tokens_(options.sequences > 0 ? graph_.symbol("sequences", {.max = options.sequences})
                                    : graph_.symbol("tokens", {.max = options.batch})),
      inputs_{graph_.symbol("past", {.min = 0, .max = dimensions.causal ? options.context - 1 : 0}),
              graph_.input("ids", i32, {tokens_}), graph_.input("positions", i32, {tokens_})},
      states_(std::move(states)) {
    if (!dimensions.causal && options.logits == Logits::last) {
        throw ArgumentError(
            "the model cannot continue a text, since 'attention.causal' or 'is_causal' is false; it only gives the "
            "logits of all tokens at once");
    }
    if (options.masked && dimensions.causal) inputs_.mask = graph_.input("mask", f16, {tokens_, past() + tokens_});
}

Value Pass::by_sequence(const Value& x, Shape row) const {
    row.insert(row.begin(), {sequences(), options_.sequences > 0 ? 1 : x.size(0)});
    return reshape(x, row);
}

Value Pass::next_state(Type type, Extents shape) {
    if (states_used_ == states_.size()) states_.emplace_back(device_, type, std::move(shape));
    return graph_.state(states_[states_used_++]);
}

const PassInputs::Pool* Pass::pool_for(std::optional<int> window) {
    if (const auto known = inputs_.pools.find(window); known != inputs_.pools.end()) return &known->second;
    std::int64_t pages = options_.pool_pages > 0 ? options_.pool_pages : pages_for(options_.context);
    // A window may begin and end within pages. The sequence that is being read also needs room for a batch.
    if (window && options_.holders > 0 && !inputs_.mask)
        pages = std::min(pages, options_.holders * (pages_for(*window) + 1) + pages_for(options_.batch));
    if (options_.pool_pages == 0 && pages == pages_for(options_.context)) return nullptr;

    if (inputs_.pools.empty()) {
        inputs_.table_width = graph_.symbol("pages", {.max = pages_for(options_.context)});
        inputs_.lengths = graph_.input("lengths", i32, {sequences()});
    }
    const std::string suffix = window ? fmt::format(" in a window of {}", *window) : "";
    const PassInputs::Pool pool{pages, graph_.input("pages" + suffix, i32, {sequences(), inputs_.table_width.value()}),
                                graph_.input("rows" + suffix, i32, {tokens_})};
    return &inputs_.pools.emplace(window, pool).first->second;
}

Value Pass::cached(const Value& rows, std::optional<int> window) {
    const PassInputs::Pool* pool = pool_for(window);
    const Value cache = next_state(options_.cache_type, {pool != nullptr ? pool->pages * page_tokens : options_.context,
                                                         rows.size(1).value(), rows.size(2).value()});
    return pool != nullptr ? set_rows(cache, pool->rows, rows)
                           : slice(set_rows(cache, positions(), rows), 0, 0, past() + tokens_);
}

Value Pass::attend(const Value& q, const Value& k, const Value& v, const AttentionOptions& options) {
    const Value keys = cached(k, options.window), values = cached(v, options.window);
    caches_.insert_or_assign(options.window, std::pair(keys, values));
    const Value attended = attend_again(q, options);
    end_mixing();
    return attended;
}

Value Pass::attend_again(const Value& q, AttentionOptions options) {
    if (inputs_.mask && options.causal) options.causal = false, options.mask = still_needed(*inputs_.mask);
    const PassInputs::Pool* pool = pool_for(options.window);
    if (pool != nullptr) options.lengths = inputs_.lengths, options.page_table = {pool->table, page_tokens};
    const Value queries = pool != nullptr ? by_sequence(q, {q.size(1), q.size(2)}) : q;
    const auto& [keys, values] = caches_.at(options.window);
    return reshape(attention(queries, keys, values, options), {q.size(0), q.size(1) * q.size(2)});
}

Value Pass::row_at_position() {
    const Value first = slice(positions(), 0, 0, 1), length = next_state(i32, {1});
    const Value row = where(equal(first, 0), blank_state, equal(first, length) * 2 - 1);
    // The same index keeps a run that fails from moving the length.
    set_rows(length, minimum(row, 0), slice(positions(), 0, tokens_ - 1, tokens_) + 1);
    return row;
}

PassInputs::StateRows Pass::find_state_rows() {
    if (options_.holders == 0) return {row_at_position(), full(graph_, i32, {1}, 1)};
    return inputs_.state_rows.emplace(PassInputs::StateRows{graph_.input("old states", i32, {sequences()}),
                                                            graph_.input("new states", i32, {sequences()})});
}

Value Pass::recur(Extents shape, const std::function<Recurrence(const Value&)>& recurrence) {
    if (!state_rows_) state_rows_ = find_state_rows();
    shape.insert(shape.begin(), 1 + std::max<std::int64_t>(options_.holders, 1));
    const Value table = next_state(f32, shape);
    const auto [y, state] = recurrence(get_rows(table, state_rows_->from));
    set_rows(table, state_rows_->to, state);
    return y;
}

Value Pass::still_needed(const Value& x) const {
    const bool only_last =
        options_.logits == Logits::last && layers_mixed_ == dimensions_.layers - dimensions_.sharing_layers;
    return only_last && x.size(0) != 1 ? slice(x, 0, tokens_ - 1, tokens_) : x;
}

}  // namespace quern::llm

#include "models/decoding/ledger.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "quern/error.hpp"

namespace quern::llm {
namespace {

std::vector<float> causal_mask(std::int64_t past, std::int64_t tokens) {
    const std::int64_t keys = past + tokens;
    std::vector<float> mask(tokens * keys, -std::numeric_limits<float>::infinity());
    for (std::int64_t token = 0; token < tokens; ++token) std::fill_n(mask.begin() + token * keys, past + token + 1, 0);
    return mask;
}

/// Of the keys that the token at `position` sees.
std::int64_t first_page_seen(std::int64_t position, std::optional<int> window) {
    return window ? std::max<std::int64_t>(position - *window + 1, 0) / page_tokens : 0;
}

}  // namespace

Ledger::Stock::Stock(std::int64_t first, std::int64_t count)
    : free_(std::make_shared<std::vector<std::int32_t>>(count)) {
    std::iota(free_->rbegin(), free_->rend(), static_cast<std::int32_t>(first));
}

Ledger::Lease Ledger::Stock::take() {
    if (free_->empty()) throw ArgumentError("the KV cache has no free page");
    const auto number = std::make_shared<const std::int32_t>(free_->back());
    free_->pop_back();
    return {number.get(), [number, free = free_](const std::int32_t*) { free->push_back(*number); }};
}

Ledger::Ledger(const PassInputs& inputs, std::int64_t seats, std::int64_t marks, std::int64_t slack)
    : seats_(seats), most_marks_(marks), slack_(slack) {
    for (const auto& [window, pool] : inputs.pools) pools_.try_emplace(window, 0, pool.pages);
    if (inputs.state_rows) states_.emplace(blank_state + 1, holders_for(seats, marks));
}

bool Ledger::needs_marks() const {
    return states_ || std::ranges::any_of(pools_, [](const auto& pool) { return pool.first.has_value(); });
}

void Ledger::keep_windows(Point& point, std::int64_t back) {
    for (auto& [window, pages] : point.pages)
        for (std::int64_t end = first_page_seen(point.length - back, window); end > 0 && pages[end - 1]; --end)
            pages[end - 1].reset();
}

void Ledger::take_pages(Point& point, std::int64_t tokens) {
    keep_windows(point, std::max<std::int64_t>(slack_ - tokens, 0));
    for (auto& [window, pool] : pools_)
        for (auto& pages = point.pages[window]; std::ssize(pages) < pages_for(point.length + tokens);)
            pages.push_back(pool.take());
}

void Ledger::set_pages(Plan& plan, const PassInputs& inputs, std::span<const std::int64_t> seats, std::int64_t tokens) {
    std::vector<std::int32_t> lengths;
    for (const std::int64_t seat : seats) lengths.push_back(static_cast<std::int32_t>(length(seat)));
    const std::int64_t width = pages_for(std::ranges::max(lengths));
    plan.set(inputs.table_width.value(), width);
    plan.set(inputs.lengths.value(), lengths);
    for (const auto& [window, pool] : inputs.pools) {
        std::vector<std::int32_t> table(seats.size() * width, -1), rows;
        for (auto own = table.begin(); const std::int64_t seat : seats) {
            std::ranges::transform(seats_[seat].now.pages[window], own,
                                   [](const Lease& page) { return page ? *page : -1; });
            for (std::int64_t position = length(seat) - tokens; position < length(seat); ++position)
                rows.push_back(own[position / page_tokens] * page_tokens + static_cast<int>(position % page_tokens));
            own += width;
        }
        plan.set(pool.table, table);
        plan.set(pool.rows, rows);
    }
}

void Ledger::set_states(Plan& plan, const PassInputs::StateRows& rows, std::span<const std::int64_t> seats) {
    std::vector<std::int32_t> from, to;
    for (const std::int64_t seat : seats) {
        Lease& state = seats_[seat].now.state;
        from.push_back(state ? *state : blank_state);
        // A state that a mark holds too stays as it is.
        if (state.use_count() != 1) state = states_.value().take();
        to.push_back(*state);
    }
    plan.set(rows.from, from);
    plan.set(rows.to, to);
}

void Ledger::advance(Plan& plan, const PassInputs& inputs, std::span<const std::int64_t> seats,
                     std::span<const Token> ids) {
    const std::int64_t tokens = std::ssize(ids) / std::ssize(seats), past = length(seats.front());
    std::vector<std::int32_t> positions;
    for (const std::int64_t seat : seats) {
        Point& now = seats_.at(seat).now;
        take_pages(now, tokens);
        for (std::int64_t i = 0; i < tokens; ++i) positions.push_back(static_cast<std::int32_t>(now.length++));
    }
    plan.set(inputs.past, past);
    plan.set(inputs.ids, ids);
    plan.set(inputs.positions, positions);
    if (inputs.mask) plan.set(*inputs.mask, causal_mask(past, tokens));
    if (!inputs.pools.empty()) set_pages(plan, inputs, seats, tokens);
    if (inputs.state_rows) set_states(plan, *inputs.state_rows, seats);
}

void Ledger::mark(std::int64_t seat) {
    auto& [now, marks] = seats_.at(seat);
    if (now.length == (marks.empty() ? 0 : marks.back().length)) return;
    keep_windows(marks.emplace_back(now), 0);
    if (std::ssize(marks) > most_marks_) marks.erase(marks.begin());
}

bool Ledger::can_go_back(const Point& point, std::int64_t length) const {
    return !states_ && std::ranges::all_of(point.pages, [&](const auto& held) {
        const std::int64_t first = first_page_seen(length, held.first);
        return first == pages_for(length) || held.second[first];
    });
}

void Ledger::rewind(std::int64_t seat, std::int64_t length) {
    auto& [now, marks] = seats_.at(seat);
    if (length == now.length) return;
    std::erase_if(marks, [&](const Point& mark) { return mark.length > length; });
    if (!can_go_back(now, length)) {
        now = marks.empty() ? Point{} : marks.back();
        return;
    }
    now.length = length;
    for (auto& [window, pages] : now.pages) pages.resize(pages_for(length));
}

}  // namespace quern::llm

#pragma once

#include "models/blocks/pass.hpp"
#include "quern/plan.hpp"

namespace quern::llm {

/// Keeps the books of the pages and recurrent states that sequences hold, and tells each run where its tokens belong.
/// Sequences are known by their seats, which count from 0. A mark keeps an earlier point of a sequence by holding on to
/// its state and to the pages of its window, so nothing is ever copied.
class Ledger {
public:
    /// `inputs` are those of a pass with `holders_for(seats, marks)`. Until it is marked or trimmed, a sequence can go
    /// back `slack` tokens, which the pass's batch must cover.
    Ledger(const PassInputs& inputs, std::int64_t seats, std::int64_t marks, std::int64_t slack = 0);
    static std::int64_t holders_for(std::int64_t seats, std::int64_t marks) { return seats * (1 + marks); }

    std::int64_t length(std::int64_t seat) const { return seats_.at(seat).now.length; }
    /// Whether sequences have a recurrent state, or forget what has left a window.
    bool needs_marks() const;

    /// Adds an equal share of `ids` to each of these sequences, and sets the inputs of the run that reads them.
    void advance(Plan& plan, const PassInputs& inputs, std::span<const std::int64_t> seats, std::span<const Token> ids);
    /// Gives up the pages that the next token does not need.
    void trim(std::int64_t seat) { keep_windows(seats_.at(seat).now, 0); }
    /// Lets the sequence come back to its present length. If it has all its marks, the oldest goes.
    void mark(std::int64_t seat);
    /// Forgets all but the first `length` tokens, or if it no longer can, all after a mark or the start.
    void rewind(std::int64_t seat, std::int64_t length);

private:
    /// The number of a page, or of a state's row. It is free again once nothing holds it.
    using Lease = std::shared_ptr<const std::int32_t>;

    class Stock {
    public:
        Stock(std::int64_t first, std::int64_t count);
        Lease take();

    private:
        std::shared_ptr<std::vector<std::int32_t>> free_;
    };

    struct Point {
        std::int64_t length = 0;
        /// Null for the blank one.
        Lease state{};
        /// By the window of their pool. Those that have been given up are null, and come first.
        std::map<std::optional<int>, std::vector<Lease>> pages{};
    };
    struct Seat {
        Point now;
        /// Ascending.
        std::vector<Point> marks;
    };

    /// Keeps the pages that the token `back` places before the next one sees.
    static void keep_windows(Point& point, std::int64_t back);
    bool can_go_back(const Point& point, std::int64_t length) const;
    void take_pages(Point& point, std::int64_t tokens);
    void set_pages(Plan& plan, const PassInputs& inputs, std::span<const std::int64_t> seats, std::int64_t tokens);
    void set_states(Plan& plan, const PassInputs::StateRows& rows, std::span<const std::int64_t> seats);

    std::vector<Seat> seats_;
    std::int64_t most_marks_, slack_;
    std::map<std::optional<int>, Stock> pools_;
    std::optional<Stock> states_;
};

}  // namespace quern::llm

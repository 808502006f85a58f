#include "models/text/jinja/loop.hpp"

#include <list>
#include <utility>

#include "models/text/jinja/values/comparison.hpp"
#include "models/text/jinja/values/failure.hpp"

namespace quern::llm::jinja {

struct Loop::State {
    Stream items;
    std::optional<std::int64_t> known_length;
    int level;
    Recursion recursion;

    std::int64_t index = -1;
    std::optional<Value> previous{}, current{}, last_changed{};
    std::list<Value, Metered<Value>> ahead{};

    bool read_ahead() {
        const std::optional<Value> item = items();
        if (item) ahead.push_back(*item);
        return item.has_value();
    }
    bool has_next() { return !ahead.empty() || read_ahead(); }

    std::int64_t length() {
        while (!known_length)
            if (!read_ahead()) known_length = index + 1 + std::ssize(ahead);
        return *known_length;
    }

    Value cycle(const List& choices) const {
        if (choices.empty()) fail("'cycle' is given nothing to choose from");
        return choices[index % choices.size()];
    }

    bool changed(const Value& values) {
        const std::optional<Value> before = std::exchange(last_changed, values);
        return !before || !equal(*before, values);
    }
};

class Loop::Variable : public Object {
public:
    explicit Variable(std::weak_ptr<State> state) : state_(std::move(state)) {}

    std::optional<Value> attribute(const Value& key) override {
        State& loop = state();
        const std::string name = utf8_of(key.text());
        if (name == "index0") return loop.index;
        if (name == "index") return loop.index + 1;
        if (name == "first") return loop.index == 0;
        if (name == "last") return !loop.has_next();
        if (name == "length") return loop.length();
        if (name == "revindex") return loop.length() - loop.index;
        if (name == "revindex0") return loop.length() - loop.index - 1;
        if (name == "depth0") return loop.level;
        if (name == "depth") return loop.level + 1;
        if (name == "previtem") return loop.previous;
        if (name == "nextitem") return loop.has_next() ? std::optional(loop.ahead.front()) : std::nullopt;
        if (name != "cycle" && name != "changed") return std::nullopt;
        return make_function([self = *this, cycles = name == "cycle"](Arguments arguments) -> Value {
            const List values = arguments.take_positional();
            arguments.finish(cycles ? "cycle" : "changed");
            return cycles ? self.state().cycle(values) : self.state().changed(values);
        });
    }

    Value call(Arguments arguments) override {
        if (!state().recursion) fail("a loop that is called must be marked 'recursive'");
        const Value items = arguments.take("iterable");
        arguments.finish("loop");
        return state().recursion(items);
    }

private:
    State& state() const {
        if (state_.expired()) unsupported("using 'loop' after its loop has ended");
        return *state_.lock();
    }

    std::weak_ptr<State> state_;
};

Loop::Loop(Stream items, std::optional<std::int64_t> length, int level, Recursion recursion)
    : state_(make_metered<State>(State{std::move(items), length, level, std::move(recursion)})) {}

std::optional<Value> Loop::advance() {
    if (!state_->has_next()) return std::nullopt;
    state_->previous = std::exchange(state_->current, state_->ahead.front());
    state_->ahead.pop_front();
    ++state_->index;
    return state_->current;
}

Value Loop::variable() const { return {make_metered<Variable>(state_), Kind::loop}; }

}  // namespace quern::llm::jinja

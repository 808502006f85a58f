// Only a write to a state, or to a view of it, changes the state. Nothing changes any other value.
#include <algorithm>
#include <array>
#include <functional>

#include "graph/src/passes/rewriter.hpp"
#include "quern/op_registry.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/scratch_folder.hpp"

namespace quern::test {
namespace {

TEST_CASE("a write to a copy of a state leaves the state alone", "[state]") {
    const std::vector<std::function<Value(const Value&)>> copies{
        [](const Value& x) { return cast(x, f32); },
        [](const Value& x) { return slice(cast(x, f32), 0, 0, 1); },
        [](const Value& x) { return reshape(cast(transpose(x), f32), {4}); },
        [](const Value& x) { return stop_gradient(cast(cast(x, f32), f32)); },
        [](const Value& x) { return contiguous(x); },
        [](const Value& x) { return quern::concat({x}, 0); },
        [](const Value& x) { return window_partition(x, 2); },
        [](const Value& x) { return window_unpartition(x, 2, 2); }};
    const std::size_t number = GENERATE_COPY(range<std::size_t>(0, copies.size()));
    CAPTURE(number);
    const Tensor tensor(device(), f32, {1, 2, 2, 1});
    Graph g;
    const Value copy = copies[number](g.state(tensor));
    const Value sum = add_slice(copy, 0, 0, full(g, f32, copy.shape(), 1));
    Plan plan = compile(g, {sum}, device());
    plan.run();
    CHECK(plan.read<float>(sum) == std::vector<float>(4, 1));
    CHECK(tensor.read<float>() == std::vector<float>(4, 0));
}

TEST_CASE("a cast of a state is a copy in every type, and in a graph file", "[state]") {
    const Type type = GENERATE(f16, i64, q8_0);
    const Tensor tensor(device(), type, {1, 32});
    Graph g;
    set_rows(cast(g.state(tensor), type), arange(g, 1), full(g, is_integer(type) ? type : f32, {1, 32}, 1));
    const ScratchFolder folder;
    save_graph(folder / "copy.quern", g, {});
    const LoadedGraph loaded = load_graph(folder / "copy.quern", device());
    compile(loaded.graph, {}, device()).run();
    CHECK(loaded.states[0].read<std::byte>() == std::vector<std::byte>(bytes_of(type, 32)));
}

TEST_CASE("a copy of a state keeps its values past a write, and is dropped where nobody could tell", "[state]") {
    Case c;
    const Value state = c.state(f32, {3, 5}), copy = cast(state, f32), early = exp(cast(state, f32));
    const Value after = add_slice(state, 0, 0, early);
    const Value both = copy + after;
    c.check({both});
    const auto casts_in = [&](const Value& output) {
        const detail::Rewriter live(detail::data_of(c.graph), {output.index()});
        return std::ranges::count_if(live.graph().nodes,
                                     [](const detail::Node& node) { return node.op->name == "cast"; });
    };
    CHECK(casts_in(both) == 1);
    CHECK(casts_in(early) == 0);
}

TEST_CASE("a cast to the same type is a value of its own, and costs no step", "[state]") {
    Case c;
    const Value x = c.input(f32, {2, 32}), w = c.weight(q4_0, {8, 32}), y = mul_mat(x, w);
    const Value same = named(cast(mul_mat(cast(x, f32), cast(w, q4_0)), f32), "same");
    const Capabilities& own = device().capabilities();
    CHECK(explain(c.graph, {same}, own) == explain(c.graph, {y}, own));
    c.check_on_host({y, cast(y, f32), cast(x, f32), cast(w, f32)});
}

TEST_CASE("a gradient that is a state is a copy of it", "[state]") {
    OpRegistry registry = OpRegistry::standard();
    registry.add({.name = "app.dot",
                  .infer = [](Inference&) { return std::vector<TensorType>(1); },
                  .reference = [](const Attributes&, const auto&, auto&) {},
                  .gradient = [](const Backward& call) { return Gradients{call.inputs[1]}; }});
    Graph g(registry);
    const Value x = g.input("x", f32, {2}), state = g.state(Tensor(device(), f32, {2}));
    CHECK(detail::GraphAccess::is_state(g, state));
    CHECK_FALSE(detail::GraphAccess::is_state(g, gradients(g.apply("app.dot", {x, state})[0], {x})[0]));
}

/// Square values, and ops that view, copy and write them. It says by itself which values are which version of a state.
class RandomWrites {
public:
    explicit RandomWrites(unsigned seed) : case_(seed), random_(seed) {
        case_.symbol("runs", {1, 2});
        for (int i = 0; i < 2; ++i) states_.push_back(case_.state(f32, {side, side}));
        others_ = {case_.input(f32, {side, side}), case_.weight(f32, {side, side})};
        for (int i = 0; i < 30; ++i) add_op();
    }

    void check() {
        std::vector<Value> outputs{others_[0] + others_[1]};
        for (std::size_t i = 2; i < others_.size(); ++i)
            if (random_() % 2 == 0) outputs.push_back(others_[i]);
        case_.check_on_host(outputs);
    }

private:
    static constexpr std::int64_t side = 3;

    Value any_of(const std::vector<Value>& values) { return values[random_() % values.size()]; }
    Value viewed(const Value& x) {
        const std::array views{x, transpose(x), stop_gradient(x), slice(x, 0, 0, side), reshape(x, {side, side})};
        return views.at(random_() % views.size());
    }
    Value operand() { return viewed(any_of(random_() % 3 == 0 ? states_ : others_)); }
    Value written(const Value& x) {
        const Value values = operand();
        if (random_() % 3 == 0) return set_rows(x, case_.input(i32, {side}, below(side)), values);
        return random_() % 2 == 0 ? add_slice(x, 0, 1, slice(values, 0, 0, 2))
                                  : set_slice(x, 1, 0, slice(values, 1, 2, 3));
    }

    void add_op() {
        const auto kind = random_() % 6;
        if (kind == 0) {
            Value& state = states_[random_() % states_.size()];
            state = written(state);
        } else if (kind == 1) {
            others_.push_back(written(viewed(any_of(others_))));
        } else if (kind == 2) {
            const Value first = operand();
            others_.push_back(tanh(first) + operand());
        } else {
            others_.push_back(viewed(kind == 3 ? contiguous(operand()) : cast(operand(), f32)));
        }
    }

    Case case_;
    std::mt19937 random_;
    /// The latest versions, and all values that are none.
    std::vector<Value> states_, others_;
};

TEST_CASE("random views, copies and writes equal the reference", "[state]") {
    for (unsigned seed = 0; seed < 150; ++seed) {
        CAPTURE(seed);
        RandomWrites(seed).check();
    }
}

}  // namespace
}  // namespace quern::test

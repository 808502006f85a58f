// The gated delta rule, and the other ops that came with the models which use it.
#include <limits>

#include "tests/ops/defs/signal_cases.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/fixture.hpp"
#include "tests/support/harness.hpp"

namespace quern::test {
namespace {

struct DeltaSizes {
    Size sequences, tokens;
    std::int64_t key_width, value_width;
    Type type = f32;
    GatedDeltaNetOptions options{.norm_eps = 1e-6F};
};

/// Four heads of values share two of keys. q, k and v are slices of one row, and one gate forgets everything.
Recurrence delta_rule(Case& c, const DeltaSizes& s, const Value& state) {
    const double reach = s.options.norm_eps ? 2 : 0.3;
    const Value rows =
        c.input(s.type, {s.sequences, s.tokens, 4 * (s.key_width + s.value_width)}, uniform(-reach, reach));
    const auto heads = [&](std::int64_t first, std::int64_t count, std::int64_t width) {
        return reshape(slice(rows, 2, first, first + count * width), {s.sequences, s.tokens, count, width});
    };
    const Shape each{s.sequences, s.tokens, 4};
    const Value gate = c.input(s.type, each, except(uniform(-0.3, 0), 9, -std::numeric_limits<double>::infinity()));
    return gated_delta_net(heads(0, 2, s.key_width), heads(2 * s.key_width, 2, s.key_width),
                           heads(4 * s.key_width, 4, s.value_width), gate, c.input(s.type, each, uniform(0, 1)), state,
                           s.options);
}

std::vector<Value> delta_rule(Case& c, const DeltaSizes& s) {
    const auto [y, state] = delta_rule(c, s, c.input(s.type, {s.sequences, 4, s.key_width, s.value_width}));
    return {y, state};
}

/// A convolution and a delta net with a gated norm, whose states go from one row of their tables to another.
std::vector<Value> stored_layer(Case& c, const DeltaSizes& s) {
    const Value from = c.input(i32, {s.sequences}, below(3)), to = c.input(i32, {s.sequences}, below(3));
    const Value pasts = c.state(f32, {3, 48, 3}), states = c.state(f32, {3, 4, s.key_width, s.value_width});
    const auto [mixed, past] =
        ssm_conv(c.input(f32, {s.sequences, s.tokens, 48}), c.weight(f32, {48, 4}), get_rows(pasts, from));
    set_rows(pasts, to, past);
    const auto [y, state] = delta_rule(c, s, get_rows(states, from));
    set_rows(states, to, state);
    const Value normed = rms_norm(y) * c.weight(f32, {s.value_width});
    return {silu(mixed), normed * silu(c.input(f32, y.shape()))};
}

Value triangular_system(Case& c, const Size& rows, const Size& columns, const SolveTriangularOptions& options) {
    const Value loose = c.input(f32, {2, rows, rows}, uniform(-0.1, 0.1));
    const Value a = loose + diag(c.input(f32, {2, rows}, uniform(1, 2)));
    return solve_triangular(a, c.input(f32, {3, 1, rows, columns}), options);
}

TEST_CASE("the delta rule, triangular solving and gpt-oss's ops agree with PyTorch", "[delta]") {
    Fixture f("delta_net");
    const auto check = [&](const std::string& name, const GatedDeltaNetOptions& options) {
        const auto [y, state] = gated_delta_net(f["q"], f["k"], f["v"], f["gate"], f["beta"], f["old state"], options);
        f.check(name, y);
        f.check(name + " state", state);
    };
    check("plain", {});
    check("in turns", {.norm_eps = 1e-6F, .heads_in_turns = true});
    f.check("lower", solve_triangular(f["a"], f["b"]));
    f.check("unit upper", solve_triangular(f["a"], f["b"], {.upper = true, .unit_diagonal = true}));
    f.check("clamped", clamped_swiglu(f["gates"], f["ups"]));
    f.check("biased", add_id(f["gates"], f["biases"], f["ids"]));
}

TEST_CASE("the delta rule takes any number of tokens and sequences", "[delta]") {
    Case c;
    c.check(delta_rule(c, {c.symbol("sequences", {2, 1, 2, 0}), c.symbol("tokens", {1, 35, 0, 3}), 16, 32}),
            {.exact = false});
}

TEST_CASE("for one token, recurrences work on their tables of states in one step each", "[delta]") {
    Case c;
    const Coverage ran = c.check(stored_layer(c, {1, 1, 16, 32}), {.exact = false});
    CHECK(ran.labels.contains("get_rows+ssm_conv+silu+set_rows"));
    CHECK(ran.labels.contains("get_rows+gated_delta_net+set_rows+rms_norm+mul+silu+mul"));
}

TEST_CASE("those steps take several sequences, which may read and write each other's rows", "[delta]") {
    Case c;
    const Size sequences = c.symbol("sequences", {2, 5, 2, 2, 3, 2, 2});
    const Coverage ran = c.check(stored_layer(c, {sequences, 1, 16, 32}), {.exact = false});
    CHECK(ran.labels.contains("get_rows+ssm_conv+silu+set_rows"));
    CHECK(ran.labels.contains("get_rows+gated_delta_net+set_rows+rms_norm+mul+silu+mul"));
}

TEST_CASE("a step with a bad index leaves its table alone", "[delta][.][slow]") {
    Graph g;
    const Tensor table(device(), f32, {2, 1, 4, 4});
    const Value states = g.state(table), ones = full(g, f32, {1, 1, 1, 4}, 1), share = full(g, f32, {1, 1, 1}, 0.5);
    const Value from = g.input("from", i32, {1}), to = g.input("to", i32, {1});
    const auto [y, next] = gated_delta_net(ones, ones, ones, share, share, get_rows(states, from));
    set_rows(states, to, next);
    Plan plan = compile(g, {y}, device());
    for (const auto& [old_row, new_row] : {std::pair{2, 1}, {0, -1}}) {
        plan.set(from, std::vector{old_row}), plan.set(to, std::vector{new_row});
        CHECK_ERROR(ArgumentError, "is outside the rows of f32[2, 1, 4, 4]", plan.run());
        CHECK(table.read<float>() == std::vector<float>(32));
    }
}

TEST_CASE("the delta rule as GPUs run it", "[delta][.][slow]") {
    const bool is_ragged = GENERATE(false, true);
    Case c;
    DeltaSizes s{2, c.symbol("tokens", {1, 35, 0, 16}), 128, 128};
    if (is_ragged) s.key_width = 21, s.value_width = 19, s.options = {.scale = 2.F, .heads_in_turns = true};
    const Forms forms{.own_generic = is_ragged, .gpu = !is_ragged, .small_gpu = is_ragged, .exact = false};
    c.check(delta_rule(c, s), forms);
    Case stored;
    stored.check(stored_layer(stored, {1, 1, s.key_width, s.value_width}), forms);
}

TEST_CASE("the delta rule keeps its digits through a long prompt, with strong decays or none", "[delta][.][slow]") {
    const double least_gate = GENERATE(-90.0, 0.0);
    Case c;
    // Keys that are nearly alike, with beta near one, make the worst system for a chunk to solve.
    const Value q = c.input(f32, {1, 1000, 1, 16}), k = c.input(f32, q.shape(), uniform(0.9, 1));
    const Value v = c.input(f32, {1, 1000, 2, 32}), beta = c.input(f32, {1, 1000, 2}, uniform(0.99, 1));
    const Value gate = c.input(f32, beta.shape(), uniform(least_gate, 1e-9));
    const auto [y, state] = gated_delta_net(q, k, v, gate, beta, c.input(f32, {1, 2, 16, 32}), {.norm_eps = 1e-6F});
    c.check({y, state}, {.gpu = true, .exact = false});
}

TEST_CASE("the delta rule of 16-bit operands and states", "[delta][.][slow]") {
    Case c;
    c.check(delta_rule(c, {2, c.symbol("tokens", {1, 18}), 32, 48, f16}), {.small_gpu = true, .exact = false});
}

TEST_CASE("triangular systems of any size are solved", "[delta][.][slow]") {
    const bool upper = GENERATE(false, true);
    Case c;
    const Size rows = c.symbol("rows", {1, 37, 0, 16});
    c.check({triangular_system(c, rows, upper ? 80 : 3, {.upper = upper, .unit_diagonal = upper})},
            {.gpu = upper, .small_gpu = !upper, .exact = false});
}

TEST_CASE("gpt-oss's biases and gate join the products of the experts", "[delta]") {
    Case c;
    const Value x = c.input(f32, {3, 32}), ids = c.input(i32, {3, 2}, below(4));
    const auto biased = [&] {
        const Value product = mul_mat_id(x, c.weight(f32, {4, 16, 32}), ids);
        return add_id(product, c.weight(f32, {4, 16}), ids);
    };
    const Value gate = biased(), up = biased();
    CHECK(c.check_on_host({clamped_swiglu(gate, up, {.limit = 0.5F})}).labels.size() == 1);
}

TEST_CASE("the delta rule and its companions name what does not suit them", "[delta]") {
    Graph g;
    const Value k = g.input("k", f32, {1, 3, 4, 8}), v = g.input("v", f32, {1, 3, 4, 5});
    const Value state = g.input("state", f32, {1, 4, 8, 5}), gate = g.input("gate", f32, {1, 3, 4});
    CHECK_ERROR(GraphError, "the state must be f32[1, 4, 8, 5], not", gated_delta_net(k, k, v, gate, gate, k));
    CHECK_ERROR(GraphError, "beta must be f32[1, 3, 4], not", gated_delta_net(k, k, v, gate, v, state));
    CHECK_ERROR(GraphError, "into 3 equal groups", gated_delta_net(k, slice(k, 2, 0, 3), v, gate, gate, state));
    CHECK_ERROR(GraphError, "must be zero or more", gated_delta_net(k, k, v, gate, gate, state, {.norm_eps = -1.F}));
    CHECK_ERROR(GraphError, "a must be f32[1, 3, 4, 4], not", solve_triangular(k, v));
    CHECK_ERROR(GraphError, "batch axes broadcast", solve_triangular(k, state));
    CHECK_ERROR(GraphError, "a row of biases for each id", add_id(gate, gate, g.input("ids", i32, {1, 3})));
    CHECK_ERROR(GraphError, "both must be positive", clamped_swiglu(k, k, {.alpha = 0}));
}

}  // namespace

std::vector<Value> every_delta_net(Case& c) {
    std::vector<Value> outputs = stored_layer(c, {1, 1, 4, 4});
    // A second chunk reuses the local memory of the first.
    for (const std::int64_t tokens : {1, 19})
        for (const Value& value : delta_rule(c, {1, tokens, 4, 4})) outputs.push_back(value);
    outputs.push_back(
        solve_triangular(c.input(f32, {10, 10}, uniform(-0.1, 0.1)), c.input(f32, {10, 3}), {.unit_diagonal = true}));
    return outputs;
}

}  // namespace quern::test

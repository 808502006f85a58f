// The links that keep a decoded layer short on NVIDIA: attention for one query, a product with the residual before it,
// and a convolution with its delta net.
#include <algorithm>
#include <cmath>

#include "tests/support/catch.hpp"
#include "tests/support/described.hpp"
#include "tests/support/harness.hpp"

namespace quern::test::nvidia_links {
namespace {

using Labels = std::vector<std::string>;

bool has_links() { return device().capabilities().compute_capability >= 80; }

Labels labels_on_hopper(const Case& c, const std::vector<Value>& outputs) {
    const detail::Blueprint blueprint = detail::Planner({.device = hopper()}).plan(c.graph, outputs);
    Labels labels;
    for (const detail::Task& task : blueprint.lists.front().tasks) labels.push_back(task.node.label);
    return labels;
}

/// Without the rivals of each product, whose programs would only cost time.
constexpr Forms usual_variants{.rivals = false};

Value with_gain(Case& c, const Value& x) {
    return rms_norm(x, {.eps = 0.1F}) * c.weight(f32, {x.size(-1).value()}, uniform(0.5, 1.5));
}

struct Heads {
    /// The heads of q for each of two heads of keys.
    std::int64_t sharing, width;
    Type cache = f16;
    RopeOptions turn{.style = RopeStyle::neox};
    bool normed_values = false, scored = false;
    /// The lengths then come from a step before, and the keys lie in pages.
    bool paged = false;
};

/// A step, and a second query of the same caches, from their first row to where many groups share the keys. The
/// shares of a run must find nothing of an earlier run's, whether that had more or fewer.
std::vector<Value> two_queries(Case& c, const Heads& form) {
    constexpr std::int64_t rows = 1216, page_size = 16;
    const Size past = c.symbol("past", {0, 1, 8, 63, 300, 1199, 128, 1198, 700});
    const Value position = c.input(i32, {1}, counting(past));
    const auto heads = [&](std::int64_t count) { return c.input(f32, {1, count, form.width}); };
    const auto turned = [&](std::int64_t count) { return rope(with_gain(c, heads(count)), position, form.turn); };
    const Fill nan_at_end = [=](const Spot& spot) {
        return form.paged || spot.index < 2400 * form.width ? uniform(-2, 2)(spot) : std::nan("");
    };
    const auto cached = [&](const Value& x) {
        const Value all = set_rows(c.state(form.cache, {rows, 2, form.width}, nan_at_end), position, x);
        return form.paged ? all : slice(all, 0, 0, past + 1);
    };
    AttentionOptions options{.causal = true};
    if (form.scored) {
        options.window = 700, options.max_bias = 8, options.soft_cap = 3;
        options.sinks = c.weight(f32, {2 * form.sharing}, uniform(-1, 3));
    }
    if (form.paged) {
        const Fill swapped = [](const Spot& spot) { return static_cast<double>(spot.index ^ (spot.index / 2 % 2)); };
        options.lengths = position + 1, options.page_table = {c.input(i32, {rows / page_size}, swapped), page_size};
    }
    const Value q = turned(2 * form.sharing), k = cached(turned(2));
    const Value v = cached(form.normed_values ? rms_norm(heads(2), {.eps = 0.1F}) : heads(2));
    const Value first = attention(q, k, v, options);
    return {first, attention(turned(2 * form.sharing), k, v, options)};
}

void check_two_queries(const Heads& form) {
    CAPTURE(form.sharing, form.width, name_of(form.cache));
    Case c;
    const std::vector<Value> outputs = two_queries(c, form);
    const Labels labels = labels_on_hopper(c, outputs);
    CHECK(labels.size() == (form.paged ? 3 : 2));
    CHECK(labels.back() == "rms_norm+mul+rope+attention");
    if (!has_links()) SKIP("needs an NVIDIA GPU from Ampere on");
    c.check(outputs, usual_variants);
}

TEST_CASE("one query on NVIDIA norms and turns its heads", "[attention][nvidia][links]") {
    check_two_queries(GENERATE(Heads{4, 128}, Heads{.sharing = 8, .width = 64, .turn = {}, .scored = true},
                               Heads{.sharing = 3, .width = 128, .paged = true}));
}

TEST_CASE("one query on NVIDIA takes wide heads", "[attention][nvidia][links]") {
    check_two_queries(GENERATE(Heads{.sharing = 2, .width = 256, .turn = {.style = RopeStyle::neox, .width = 64}},
                               Heads{.sharing = 4, .width = 512, .normed_values = true, .scored = true}));
}

TEST_CASE("one query on NVIDIA takes odd heads", "[attention][nvidia][links]") {
    check_two_queries(GENERATE(Heads{7, 96}, Heads{.sharing = 1, .width = 8, .cache = f32}, Heads{1, 328},
                               Heads{.sharing = 2, .width = 24, .cache = bf16},
                               Heads{.sharing = 5, .width = 136, .cache = f32, .normed_values = true}));
}

TEST_CASE("one query finds nothing of a run that failed or gave NaN", "[attention][links]") {
    constexpr std::int64_t rows = 1200, width = 64;
    Graph g;
    const Size keys = g.symbol("keys", {1, rows});
    const Value queries = g.input("queries", f32, {2, 2, width}), choice = g.input("choice", i32, {1});
    const Value all = g.input("cache", f16, {rows, 1, width}), cache = slice(all, 0, 0, keys);
    const Value y = attention(get_rows(queries, choice), cache, cache);
    Plan plan = compile(g, {y}, device());

    std::vector<float> values(rows * width);
    std::ranges::generate(values, [angle = 0.0F]() mutable { return std::sin(angle += 0.37F); });
    plan.set(all, values);
    // The second query is NaN.
    values.resize(2 * width), values.resize(4 * width, std::nanf(""));
    plan.set(queries, values);
    const auto answer = [&](std::int32_t query, std::int64_t count) {
        plan.set(choice, std::vector{query}), plan.set(keys, count);
        plan.run();
        return plan.read<float>(y);
    };

    const std::vector<float> of_all = answer(0, rows), of_half = answer(0, rows / 2);
    CHECK(of_all != of_half);
    CHECK(std::ranges::all_of(answer(1, rows), [](float x) { return std::isnan(x); }));
    CHECK(answer(0, rows / 2) == of_half);
    CHECK(answer(0, rows) == of_all);
    CHECK_THROWS_AS(answer(2, rows / 2), ArgumentError);
    CHECK(answer(0, rows) == of_all);
    answer(1, 1);
    CHECK(answer(0, rows / 2) == of_half);
}

TEST_CASE("a step norms the heads of v on any device", "[attention][links]") {
    Case c;
    const Value y = two_queries(c, {.sharing = 2, .width = 32, .normed_values = true})[0];
    const Coverage ran = c.check({y}, {.gpu = true, .exact = false, .rivals = false});
    CHECK(ran.labels ==
          std::set<std::string>{"rms_norm+rms_norm+mul+rms_norm+mul+rope+rope+set_rows+set_rows+attention"});
}

/// Two of Gemma's branches. The first sum has two products and a later reader, and the second has only a product.
std::vector<Value> two_branches(Case& c, Type type, std::int64_t width) {
    const auto product = [&](const Value& x, Type of_weight) {
        return mul_mat(x, c.weight(of_weight, {width, width}));
    };
    const Value x = c.input(f32, {1, width}), sum = x + with_gain(c, product(x, type)), normed = with_gain(c, sum);
    const Value first = product(normed, type), second = product(normed, f32);
    return {product(scale(sum + rms_norm(first), 0.5F), type), second};
}

TEST_CASE("the norm of a branch joins the products that read its sum", "[nvidia][links]") {
    const auto [type, width] = GENERATE(table<Type, int>({{q4_k, 2304}, {f16, 72}}));
    Case c;
    c.rounded_tolerance = 2e-2;
    const std::vector<Value> outputs = two_branches(c, type, width);
    CHECK(labels_on_hopper(c, outputs) == Labels{"mul_mat", "rms_norm+mul+add+rms_norm+mul+mul_mat",
                                                 "rms_norm+mul+add+rms_norm+mul+mul_mat",
                                                 "rms_norm+add+scale+mul_mat"});
    if (!has_links()) SKIP("needs an NVIDIA GPU from Ampere on");
    c.check(outputs, usual_variants);
}

TEST_CASE("a sum that another op reads first keeps its step", "[nvidia][links]") {
    Case c;
    const Value sum = c.input(f32, {1, 64}) + rms_norm(c.input(f32, {1, 64})), shares = softmax(sum);
    CHECK(labels_on_hopper(c, {mul_mat(sum, c.weight(f16, {64, 64})) * shares}) ==
          Labels{"rms_norm+add", "softmax", "mul_mat+mul"});
}

TEST_CASE("of two norms that are added, the later takes the sum", "[nvidia][links]") {
    Case c;
    const Value x = c.input(f32, {1, 64}), early = rms_norm(x), late = layer_norm(softmax(x));
    CHECK(labels_on_hopper(c, {GENERATE(true, false) ? early + late : late + early}) ==
          Labels{"rms_norm", "softmax", "layer_norm+add"});
}

/// Each layer has three products, an elementwise op, two copies and another product.
Value layers_with_maps(Case& c, int layers) {
    const Value square = c.weight(f16, {600, 600}, uniform(-0.07, 0.07));
    const Value wide = c.weight(f16, {600, 1200}, uniform(-0.05, 0.05));
    Value y = tanh(c.input(f16, {1, 600}));
    for (int layer = 0; layer < layers; ++layer) {
        const Value z = mul_mat(mul_mat(mul_mat(y, square), square), square);
        y = mul_mat(concat({z, y * z}, 1), wide);
    }
    return y;
}

TEST_CASE("elementwise ops and copies of one token stay in a long persistent kernel", "[nvidia][links]") {
    Case c;
    const Value y = layers_with_maps(c, 3);
    const detail::StepList list = detail::Planner({.device = hopper()}).plan(c.graph, {y}).lists.front();
    REQUIRE(list.chains.size() == 1);
    CHECK(list.chains[0].shape.links == list.steps.size());
    if (!has_links()) SKIP("needs an NVIDIA GPU from Ampere on");
    c.check({y}, usual_variants);
}

TEST_CASE("elementwise ops and copies do not lengthen a short persistent kernel", "[nvidia][links]") {
    Case c;
    const Value y = layers_with_maps(c, 1);
    const detail::StepList list = detail::Planner({.device = hopper()}).plan(c.graph, {y}).lists.front();
    REQUIRE(list.chains.size() == 1);
    CHECK(list.chains[0].shape.links == 3);
}

struct Net {
    std::int64_t key_heads, heads, key_width, value_width;
    bool in_turns = false, gated = true;
};

Value convolved_net(Case& c, const Net& net, const Value& from, const Value& to) {
    const std::int64_t keys = net.key_heads * net.key_width, channels = 2 * keys + net.heads * net.value_width;
    const Value pasts = c.state(f32, {3, channels, 3}), x = c.input(f32, {1, 1, channels});
    const Value states = c.state(f32, {3, net.heads, net.key_width, net.value_width});
    const auto [sums, past] = ssm_conv(x, c.weight(f32, {channels, 4}), get_rows(pasts, from));
    set_rows(pasts, to, past);
    const auto heads = [mixed = silu(sums)](std::int64_t first, std::int64_t count, std::int64_t width) {
        return reshape(slice(mixed, 2, first, first + count * width), {1, 1, count, width});
    };
    const Value k = heads(0, net.key_heads, net.key_width), v = heads(keys, net.heads, net.value_width),
                q = heads(channels - keys, net.key_heads, net.key_width);
    const Value gate = c.input(f32, {1, 1, net.heads}, uniform(-0.3, 0)),
                beta = c.input(f32, gate.shape(), uniform(0, 1));
    const auto [y, state] = gated_delta_net(q, k, v, gate, beta, get_rows(states, from),
                                            {.norm_eps = 1e-6F, .heads_in_turns = net.in_turns});
    set_rows(states, to, state);
    return net.gated ? swiglu(c.input(f32, y.shape()), with_gain(c, y)) : y;
}

TEST_CASE("a convolution and its delta net are one step on NVIDIA", "[delta][nvidia][links]") {
    const Net net = GENERATE(Net{16, 32, 128, 128, true}, Net{2, 6, 64, 32}, Net{3, 3, 96, 64, false, false});
    Case c;
    const Size old_row = c.symbol("old", {0, 1, 1, 2}), new_row = c.symbol("new", {1, 1, 1, 0});
    const Value y = convolved_net(c, net, c.input(i32, {1}, counting(old_row)), c.input(i32, {1}, counting(new_row)));
    CHECK(labels_on_hopper(c, {y}).size() == 1);
    if (!has_links()) SKIP("needs an NVIDIA GPU from Ampere on");
    c.check({y}, usual_variants);
}

}  // namespace
}  // namespace quern::test::nvidia_links

#include "tests/support/errors.hpp"
#include "tests/support/harness.hpp"

namespace quern::test {
namespace {

struct Experts {
    Type type = q4_0;
    std::int64_t count = 7, chosen = 3, rows = 48, columns = 96;
};

Size routed_tokens(Case& c) {
    return is_gpu() ? c.symbol("tokens", {1, 2, 5, 20, 100, 300}) : c.symbol("tokens", {1, 2, 140});
}

/// Half of all choices fall on expert 1, which so spans several tiles, and none on the last.
Value uneven_ids(Case& c, const Size& tokens, const Experts& experts, Type type = i32) {
    return c.input(type, {tokens, experts.chosen},
                   [=](const Spot& spot) { return spot.random() % 2 == 0 ? 1 : below(experts.count - 1)(spot); });
}

Value expert_weights(Case& c, const Experts& experts) {
    return c.weight(experts.type, {experts.count, experts.rows, experts.columns});
}

Coverage check_expert_gate(const Experts& experts, const Forms& forms) {
    Case c;
    const Size tokens = routed_tokens(c);
    const Value ids = uneven_ids(c, tokens, experts);
    const Value x =
        rms_norm(c.input(f32, {tokens, experts.columns})) * c.weight(f32, {experts.columns}, uniform(0.5, 1.5));
    const Value gate = mul_mat_id(x, expert_weights(c, experts), ids),
                up = mul_mat_id(x, expert_weights(c, experts), ids);
    return c.check({swiglu(gate, up)}, forms);
}

/// A row of x for each choice, as a gate's result has, and an operand for each.
Coverage check_down(const Experts& experts, const Forms& forms) {
    INFO(name_of(experts.type) << " " << experts.count << " x " << experts.rows << " x " << experts.columns);
    Case c;
    const Size tokens = routed_tokens(c);
    const Value ids = uneven_ids(c, tokens, experts), x = c.input(f32, {tokens, experts.chosen, experts.columns});
    const Value y = mul_mat_id(x, expert_weights(c, experts), ids);
    return c.check({y + c.input(f32, y.shape())}, forms);
}

TEST_CASE("mul_mat_id fuses a norm with a gated pair of experts", "[experts]") {
    CHECK(check_expert_gate({}, {.gpu = true, .exact = false}).labels ==
          std::set<std::string>{"rms_norm+mul+mul_mat_id+mul_mat_id+swiglu"});
}

TEST_CASE("mul_mat_id takes a row for each choice, on the family's own kernels", "[experts]") {
    const Coverage coverage = check_down({.type = q4_k, .columns = 256}, {.exact = false});
    CHECK(coverage.labels == std::set<std::string>{"mul_mat_id+add"});
    if (device().capabilities().family == Family::cpu)
        CHECK(coverage.variants == std::set<std::string>{"mul_mat_id cpu/matvec", "mul_mat_id cpu/gemm"});
}

TEST_CASE("expert layers follow one another", "[experts]") {
    if (!is_gpu()) SKIP("only a GPU joins their steps into one kernel");
    Case c;
    // Rounded activations would add up over the layers.
    const Experts experts{.type = f32, .count = 16, .chosen = 4, .rows = 256, .columns = 256};
    const Size tokens = c.symbol("tokens", {1, 1, 2, 7});
    Value x = c.input(f32, {tokens, experts.columns});
    for (int layer = 0; layer < 4; ++layer)
        x = mul_mat_id(x, expert_weights(c, experts), uneven_ids(c, tokens, experts));
    c.check({x});
}

TEST_CASE("mul_mat_id takes experts that begin inside a tile, and views of ids", "[experts]") {
    Case c;
    const Size tokens = c.symbol("tokens", {0, 3, 9});
    const Value ids = slice(c.input(i64, {2, tokens, 5}, below(4)), -1, 1, 3);
    c.check({mul_mat_id(c.input(f16, {2, tokens, 1, 37}), c.weight(f16, {4, 19, 37}), ids)}, {.exact = false});
}

TEST_CASE("products with different ids stay apart", "[experts]") {
    Case c;
    const Experts experts;
    const Value x = c.input(f32, {4, experts.columns});
    const auto product = [&] { return mul_mat_id(x, expert_weights(c, experts), uneven_ids(c, 4, experts)); };
    const Value gate = product(), up = product();
    CHECK(c.check_on_host({swiglu(gate, up)}).labels == std::set<std::string>{"mul_mat_id", "mul_mat_id+swiglu"});
}

TEST_CASE("an id outside the experts makes the run throw", "[experts]") {
    Graph g;
    const Size tokens = g.symbol("tokens", {.max = 4});
    const std::vector<float> values(std::size_t{2} * 16 * 32, 1);
    const Value x = g.input("x", f32, {tokens, 32}), ids = g.input("ids", i32, {tokens, 1});
    const Value y = mul_mat_id(x, g.weight(Weight("w", f32, {2, 16, 32}, encode(f32, values))), ids);
    Plan plan = compile(g, {y}, device());
    for (const std::size_t count : {1, 4}) {
        plan.set(x, std::span(values).first(32 * count));
        std::vector<std::int32_t> chosen(count, 1);
        for (const std::int32_t id : {2, -1}) {
            chosen.back() = id;
            plan.set(ids, chosen);
            CHECK_ERROR(ArgumentError, "the id " + std::to_string(id) + " is not one of the experts of f32[2, 16, 32]",
                        plan.run());
        }
        chosen.back() = 0;
        CHECK(result_for(plan, ids, chosen, y) == std::vector<float>(16 * count, 32));
    }
}

TEST_CASE("the experts' results are weighed and added up in one step", "[experts]") {
    Case c;
    const Size tokens = c.symbol("tokens", {1, 45});
    const auto mixed = [&](const Value& shares, std::int64_t columns) {
        return sum(reshape(shares, {tokens, 3, 1}) * c.input(f32, {tokens, 3, columns}), {.axis = 1});
    };
    const Value scores = c.input(f32, {tokens, 3}, uniform(900, 905));
    const Value with_residual = c.input(f32, {tokens, 96}) + mixed(softmax(scores), 96);
    CHECK(c.check({with_residual, mixed(c.input(f32, {tokens, 3}), 37)}, and_gpu).labels ==
          std::set<std::string>{"mul+sum", "softmax+mul+sum+add"});
}

TEST_CASE("mul_mat_id and out_prod name operands that do not fit", "[experts]") {
    Graph g;
    const Value x = g.input("x", f32, {5, 32}), w = g.input("w", q4_0, {4, 8, 32}), ids = g.input("ids", i32, {5, 2});
    CHECK_ERROR(GraphError, "w must be [experts, rows, columns]", mul_mat_id(x, x, ids));
    CHECK_ERROR(GraphError, "must be i32 or i64", mul_mat_id(x, w, x));
    CHECK_ERROR(GraphError, "a row for each token, or one for each id", mul_mat_id(slice(x, 0, 0, 4), w, ids));
    CHECK_ERROR(GraphError, "the last axes of x and w must match", mul_mat_id(slice(x, 1, 0, 16), w, ids));
    CHECK_ERROR(GraphError, "out_prod: a is f32[5, 32] and b is q4_0[4, 8, 32]", out_prod(x, w));
}

TEST_CASE("out_prod sums outer products, over batches and of blocks", "[experts]") {
    Case c;
    const Size count = c.symbol("count", {0, 1, 23});
    c.check({out_prod(c.input(f32, {4, count, 9}), c.input(q8_0, {2, count, 32}))}, {.exact = false});
}

TEST_CASE("products of empty tensors", "[experts]") {
    Case c;
    const Size size = c.symbol("size", {0, 3});
    const Value x = c.input(f32, {size, 2, 5}), w = c.input(f32, {size, 3, 5});
    c.check({mul_mat(x, w), mul_mat(c.input(f32, {2, 0}), c.weight(f32, {3, 0})),
             mul_mat(c.input(f32, {2, 5}), c.input(f32, {size, 5}))},
            {.exact = false});
}

TEST_CASE("mul_mat_id on floats", "[.][slow][experts]") {
    check_down({.type = GENERATE(f32, f16, bf16), .columns = 200}, {.exact = false});
}

TEST_CASE("mul_mat_id on Qwen3's number of experts", "[.][slow][experts]") {
    check_expert_gate({.count = 128, .chosen = 8, .rows = 64, .columns = 256}, and_small_gpu);
}

TEST_CASE("mul_mat_id on experts so wide that groups share their columns", "[.][slow][experts]") {
    Case c;
    const Size tokens = c.symbol("tokens", {1, 5, 20});
    const Experts experts{.count = 4, .chosen = 2, .rows = 16, .columns = 8192};
    c.check({mul_mat_id(c.input(f32, {tokens, experts.columns}), expert_weights(c, experts),
                        uneven_ids(c, tokens, experts))});
}

TEST_CASE("mul_mat_id on more experts than local memory can count", "[.][slow][experts]") {
    Case c;
    const Value ids = c.input(i32, {1100, 2}, below(2100));
    c.check({mul_mat_id(c.input(f32, {1100, 32}), c.weight(q8_0, {2100, 16, 32}), ids)}, and_gpu);
}

TEST_CASE("mul_mat_id on seeded random shapes", "[.][slow][experts]") {
    const unsigned seed = GENERATE(range(1U, 5U));
    std::mt19937 random(seed);
    const auto up_to = [&](int most) { return static_cast<std::int64_t>(random() % most) + 1; };
    check_down({q8_0, 2 + up_to(40), up_to(6), up_to(20) * (seed % 2 == 0 ? 16 : 7), 32 * up_to(10)}, and_gpu);
}

}  // namespace
}  // namespace quern::test

// Keys that lie in a ring, in pages, or in one batch for all sequences.
#include <cmath>

#include "tests/support/compare.hpp"
#include "tests/support/described.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/harness.hpp"

namespace quern::test::key_places {
namespace {

constexpr std::int64_t key_heads = 2, heads = 6;

/// Deals out the pages of a pool of 101 in no order, and none twice.
double scattered(const Spot& spot) { return static_cast<double>((spot.index * 37 + 11) % 101); }

Fill wave(double rate) {
    return [=](const Spot& spot) { return std::sin(rate * static_cast<double>(spot.index)); };
}

struct Places {
    /// Zero for none.
    int page_size = 0;
    bool ring = false, masked = false;
    Type keys = f16, values = f16;
    std::int64_t key_width = 64, value_width = 64;
};

/// Three sequences with room for 240 keys each. In a ring, two of them have gone round.
Coverage check_places(const Places& places, const Forms& forms) {
    constexpr std::int64_t batch = 3, slots = 240;
    Case c;
    const Size queries = c.symbol("queries", {1, 4, 37});
    const auto cache = [&](Type type, std::int64_t width) {
        return c.input(type, places.page_size != 0 ? Shape{101 * places.page_size + 1, key_heads, width}
                                                   : Shape{batch, slots, key_heads, width});
    };
    const Value q = c.input(f32, {batch, queries, heads, places.key_width});
    const Value k = cache(places.keys, places.key_width), v = cache(places.values, places.value_width);
    AttentionOptions options{.causal = true, .max_bias = 1, .ring = places.ring};
    options.lengths = c.input(i32, {batch}, places.ring ? repeating({100001, 30, 300}) : repeating({slots, 30, 0}));
    if (places.ring) options.window = 200;
    if (places.page_size != 0)
        options.page_table = {c.input(i32, {batch, slots / places.page_size}, scattered), places.page_size};
    if (places.masked)
        options.mask = c.input(f16, {queries, slots}, [](const Spot& spot) {
            const std::int64_t slot = spot.index % slots;
            return (slot > 20 && slot < 170) || spot.random() % 4 == 0 ? -HUGE_VAL : uniform(-1, 1)(spot);
        });
    return c.check({attention(q, k, v, options)}, forms);
}

TEST_CASE("the reference finds keys in a ring of pages where get_rows would", "[attention][places]") {
    // Keys 7 to 10 are in the window. They have the slots 1 to 4 of a ring of three pages.
    Case c;
    const Value q = c.input(f32, {2, 2, 4}, wave(1)), k = c.input(f32, {10, 1, 4}, wave(2)),
                v = c.input(f32, {10, 1, 3}, wave(3));
    const Value rows = c.input(i32, {4}, repeating({9, 0, 1, 4}));
    const Value paged = attention(q, k, v,
                                  {.causal = true,
                                   .window = 3,
                                   .lengths = c.input(i32, {1}, repeating({11})),
                                   .ring = true,
                                   .page_table = PageTable{c.input(i32, {3}, repeating({4, 0, 2})), 2}});
    const Value gathered = attention(q, get_rows(k, rows), get_rows(v, rows), {.causal = true, .window = 3});
    CHECK(difference(c.reference(paged), c.reference(gathered), 1e-9) == "");
}

TEST_CASE("attention finds keys in pages", "[attention][places]") { check_places({.page_size = 16}, {}); }

TEST_CASE("attention finds masked keys in a ring", "[attention][places]") {
    check_places({.ring = true, .masked = true, .keys = f32, .key_width = 40, .value_width = 24}, and_gpu);
}

TEST_CASE("attention finds keys of any type in rings and pages of any size", "[.][slow][attention][places]") {
    check_places(GENERATE(Places{.page_size = 1, .masked = true}, Places{.page_size = 5, .ring = true, .keys = bf16},
                          Places{.page_size = 48, .ring = true, .masked = true, .keys = q8_0, .values = q4_0},
                          Places{.ring = true, .keys = q4_0, .values = q8_0, .key_width = 512, .value_width = 256}),
                 and_small_gpu);
}

/// Each sequence has given up the pages before its window, and all rows that none of its queries sees hold NaN.
void check_used_pool(std::int64_t batch, std::int64_t width, const Forms& forms) {
    constexpr int page_size = 32, pages = 22, window = 100;
    Case c;
    const Size queries = c.symbol("queries", {1, 4, 37, 130});
    const auto length_of = [](std::int64_t sequence) { return 700 - 271 * sequence; };
    const auto sees_any = [=](const Spot& spot, std::int64_t sequence, std::int64_t begin, std::int64_t end) {
        const std::int64_t length = length_of(sequence);
        return begin < length && end > length - detail::evaluate(queries, spot.bindings) - window + 1;
    };
    // The pool's first page, which stands in for a missing one, is nobody's.
    const Fill table = [=](const Spot& spot) {
        const std::int64_t first = spot.index % pages * page_size;
        return sees_any(spot, spot.index / pages, first, first + page_size) ? static_cast<double>(spot.index + 1) : -1;
    };
    const Fill rows = [=](const Spot& spot) {
        constexpr std::int64_t slots = std::int64_t{pages} * page_size;
        const std::int64_t row = spot.index / (key_heads * width) - page_size, key = row % slots;
        return row >= 0 && sees_any(spot, row / slots, key, key + 1) ? uniform(-2, 2)(spot) : std::nan("");
    };
    const Fill lengths = [=](const Spot& spot) { return static_cast<double>(length_of(spot.index)); };
    const Value q = c.input(f32, {batch, queries, heads, width});
    const Value k = c.input(f16, {(batch * pages + 1) * page_size, key_heads, width}, rows);
    const AttentionOptions options{.causal = true,
                                   .window = window,
                                   .lengths = c.input(i32, {batch}, lengths),
                                   .page_table = PageTable{c.input(i32, {batch, pages}, table), page_size}};
    c.check({attention(q, k, c.input(f16, k.shape(), rows), options)}, forms);
}

TEST_CASE("what others left in a pool reaches no query of a GPU's kernels", "[attention][places]") {
    if (!is_gpu()) SKIP("every kind of head takes a GPU");
    const auto [batch, width] = GENERATE(std::pair{1, 64}, std::pair{1, 256}, std::pair{3, 128});
    check_used_pool(batch, width, {.exact = false, .rivals = false});
}

TEST_CASE("what others left in a pool reaches no query of the generic kernels", "[.][slow][attention][places]") {
    check_used_pool(3, 64, {.gpu = true, .exact = false});
}

TEST_CASE("sequences share keys whose batch axis is 1, and sum their gradients", "[.][slow][attention][places]") {
    Case c;
    const Value q = c.input(f32, {3, 5, heads, 16}), k = c.input(f32, {1, 40, key_heads, 16}),
                v = c.input(f32, k.shape());
    const auto with_gradients = [&](const Value& keys, const Value& values) {
        const Value y = attention(q, keys, values);
        return std::vector{y, gradients(sum(square(y), {.axis = all_axes}), {k})[0]};
    };
    const auto shared = with_gradients(k, v), own = with_gradients(repeat(k, {3, 1, 1, 1}), repeat(v, {3, 1, 1, 1}));
    const Value gap =
        max(abs(shared[1] - own[1]), {.axis = all_axes}) + max(abs(shared[0] - own[0]), {.axis = all_axes});
    CHECK(c.reference(gap)[0] < 1e-5);
    c.check(shared);
}

TEST_CASE("a bad page makes the run throw, unless no query reaches it", "[attention][places]") {
    Graph g;
    const Value q = g.input("q", f32, {1, 1, 8}), pool = g.input("pool", f32, {9, 1, 8});
    const Value pages = g.input("pages", i32, {4}), lengths = g.input("lengths", i32, {1});
    const Value y = attention(q, pool, pool, {.window = 4, .lengths = lengths, .page_table = PageTable{pages, 2}});
    const detail::PlannerSettings settings{.device = device().capabilities()};
    Plan plan = compile_with(g, {y}, GENERATE(true, false) ? settings : host_only(g, false));
    plan.set(q, std::vector<float>(8, 1));
    plan.set(pool, std::vector<float>(72, 3));
    plan.set(lengths, std::vector<std::int32_t>{6});
    for (const std::int32_t page : {4, -1}) {
        plan.set(pages, std::vector<std::int32_t>{0, page, 1, 2});
        CHECK_ERROR(ArgumentError, "the page " + std::to_string(page) + " is outside the pool", plan.run());
    }
    CHECK(result_for(plan, pages, std::vector<std::int32_t>{-1, 3, 0, -1}, y) == std::vector<float>(8, 3));
}

TEST_CASE("a ring that has lost a key in the window makes the run throw", "[attention][places]") {
    Graph g;
    const Value q = g.input("q", f32, {2, 1, 8}), ring = g.input("ring", f32, {4, 1, 8});
    const Value lengths = g.input("lengths", i32, {1});
    const Value y = attention(q, ring, ring, {.causal = true, .window = 4, .lengths = lengths, .ring = true});
    const detail::PlannerSettings settings{.device = device().capabilities()};
    Plan plan = compile_with(g, {y}, GENERATE(true, false) ? settings : host_only(g, false));
    plan.set(q, std::vector<float>(16, 0));
    plan.set(ring, std::vector<float>(32, 3));
    plan.set(lengths, std::vector<std::int32_t>{5});
    CHECK_ERROR(ArgumentError, "a ring may go round only if", plan.run());
    CHECK(result_for(plan, lengths, std::vector<std::int32_t>{2}, y) == std::vector<float>(16, 3));
}

TEST_CASE("a bad length or page is reported in the words of the range of rows that met it", "[attention][places]") {
    Graph g;
    const Value q = g.input("q", f32, {g.symbol("queries", {1, 64}), 1, 8}), pool = g.input("pool", f32, {64, 1, 8});
    const Value y =
        attention(q, pool, pool,
                  {.lengths = g.input("lengths", i32, {1}), .page_table = PageTable{g.input("pages", i32, {4}), 16}});
    const detail::Blueprint blueprint = detail::Planner({.device = eight_cores()}).plan(g, {y});
    REQUIRE(blueprint.lists.size() > 1);
    std::int64_t code = 0;
    for (const detail::StepList& list : blueprint.lists)
        for (const char* name : {"fault_code_of_length", "fault_code_of_page"})
            CHECK(std::get<Size>(list.steps.at(0).launch.arguments.at(name)) == ++code);
}

TEST_CASE("attention names what a ring or a page table lacks", "[attention][places]") {
    Graph g;
    const Value q = g.input("q", f32, {2, 1, 4, 8}), pool = g.input("pool", f32, {32, 4, 8});
    const Value pages = g.input("pages", i32, {2, 3}), flat = g.input("flat", i32, {6});
    const auto paged = [&](const Value& keys, const Value& table, int page_size) {
        return attention(q, keys, keys, {.page_table = PageTable{table, page_size}});
    };
    CHECK_ERROR(GraphError, "a ring needs a window and lengths", attention(q, q, q, {.window = 1, .ring = true}));
    CHECK_ERROR(GraphError, "the pages must be i32[2, n], not i32[6]", paged(pool, flat, 16));
    CHECK_ERROR(GraphError, "pools [rows, heads, width]", paged(q, pages, 16));
    CHECK_ERROR(GraphError, "a page cannot have 0 rows", paged(pool, pages, 0));
    CHECK_ERROR(GraphError, "the pool is smaller than a page", paged(pool, pages, 33));
    CHECK_ERROR(GraphError, "hold more than", paged(pool, pages, 1 << 30));
    CHECK_ERROR(GraphError, "have no gradient", gradients(sum(paged(pool, pages, 16), {.axis = all_axes}), {q}));
}

}  // namespace
}  // namespace quern::test::key_places

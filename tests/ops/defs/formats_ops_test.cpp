// The kernels' decoders and encoders. Their blocks are random bits from tests/fixtures/formats.gguf, which reach more
// of a format than an encoder's output would.
#include <algorithm>
#include <cmath>

#include "quern/weight_file.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/harness.hpp"

namespace quern::test {
namespace {

/// A weight whose runs of 256 values are drawn from the fixture.
Value drawn_weight(Case& c, Type type, const Extents& shape) {
    const WeightFile file = WeightFile::open(QUERN_FIXTURES "/formats.gguf");
    const auto runs = (type == f8_scaled ? file["q8_0"].converted(type) : file[name_of(type)]).bytes();
    const std::int64_t run_bytes = bytes_of(type, 256);
    std::int64_t count = 1;
    for (const std::int64_t size : shape) count *= size;
    std::vector<std::byte> bytes(bytes_of(type, count));
    std::minstd_rand random;
    for (auto at = bytes.begin(); at != bytes.end();)
        at = std::copy_n(runs.begin() + random() % 8 * run_bytes, std::min(run_bytes, bytes.end() - at), at);
    return c.graph.weight(Weight("drawn", type, shape, bytes));
}

void check_gguf_order(Type first, Type last) {
    for (const Type type : all_types()) {
        if (type < first || type > last) continue;
        CAPTURE(name_of(type));
        Case c;
        c.check({cast(drawn_weight(c, type, {19, 512}), f32)});
    }
}

/// Fills no whole tile, where the format allows that.
std::int64_t awkward_columns(Type type) { return block_size(type) == 32 ? 608 : 512 + block_size(type); }

void check_tiled(Type type, const std::vector<std::int64_t>& tokens, const Forms& forms, bool with_rows) {
    CAPTURE(name_of(type));
    Case c;
    const Value w = drawn_weight(c, type, {131, awkward_columns(type)});
    std::vector outputs{mul_mat(c.input(f32, {c.symbol("tokens", tokens), awkward_columns(type)}), w)};
    if (with_rows) outputs.push_back(get_rows(w, c.input(i32, {9}, except(below(131), 0, 130))));
    c.check(outputs, forms);
}

void check_every_skeleton(Type type) {
    using Counts = std::vector<std::int64_t>;
    check_tiled(type, is_gpu() ? Counts{1, 5, 140} : Counts{1, 37}, and_gpu, true);
}

void check_as_experts(Type type, const Forms& forms = {.gpu = true, .exact = false}) {
    CAPTURE(name_of(type));
    Case c;
    const Size tokens = c.symbol("tokens", {1, 20});
    const Value x = c.input(f32, {tokens, 512}), ids = c.input(i32, {tokens, 2}, below(5));
    c.check({mul_mat_id(x, drawn_weight(c, type, {5, 48, 512}), ids)}, forms);
}

/// The saved blocks name only a few entries, so all their bytes but the scales' unit are drawn anew.
void check_every_entry(Type type, const Capabilities* described = nullptr) {
    CAPTURE(name_of(type));
    const auto saved = WeightFile::open(QUERN_FIXTURES "/formats.gguf")[name_of(type)].bytes();
    const std::size_t block_bytes = bytes_of(type, 256);
    std::vector<std::byte> bytes(1024 * block_bytes);
    std::minstd_rand random;
    for (std::size_t i = 0; i < bytes.size(); ++i) {
        const bool has_unit = type == iq1_m ? i % block_bytes >= 48 : i % block_bytes < 2;
        bytes[i] = has_unit ? saved[i % saved.size()] : static_cast<std::byte>(random() >> 8);
    }
    Case c;
    c.check({mul_mat(c.input(f32, {1, 256}), c.graph.weight(Weight("w", type, {1024, 256}, bytes)))},
            {.exact = false, .described = described, .rivals = described == nullptr});
}

TEST_CASE("a product finds every entry of a codebook", "[formats]") {
    for (const Type type : {iq1_s, iq2_s, iq3_s}) check_every_entry(type);
}

TEST_CASE("a product finds every entry of the other codebook formats", "[.][slow][formats-all]") {
    for (const Type type : {iq1_m, iq2_xxs, iq2_xs, iq3_xxs}) check_every_entry(type);
}

TEST_CASE("a CPU without VBMI finds every entry of a codebook", "[formats]") {
    Capabilities older = device().capabilities();
    if (!older.has_extension("avx512_vbmi")) SKIP("needs a CPU that has it, or else the other cases show this");
    std::erase(older.extensions, "avx512_vbmi");
    for (const Type type : {iq2_xs, iq3_s}) check_every_entry(type, &older);
}

TEST_CASE("a CPU with narrow vectors finds every entry of a codebook", "[formats]") {
    Capabilities narrow = device().capabilities();
    if (narrow.family != Family::cpu) SKIP("needs the CPU family");
    narrow.vector_width = 8;
    for (const Type type : {iq1_m, iq2_xxs, iq3_s}) check_every_entry(type, &narrow);
}

TEST_CASE("blocks of 32 and K blocks decode in GGUF's order", "[formats]") { check_gguf_order(q4_0, q6_k); }
TEST_CASE("codebook blocks decode in GGUF's order", "[formats]") { check_gguf_order(iq1_s, iq4_xs); }
TEST_CASE("low-bit blocks and small floats decode in GGUF's order", "[formats]") { check_gguf_order(q1_0, f8_scaled); }

TEST_CASE("every byte of f8_e4m3 decodes, NaN and subnormals too", "[formats]") {
    std::vector<std::byte> bytes(256);
    for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<std::byte>(i);
    Case c;
    c.check({cast(c.graph.weight(Weight("every", f8_e4m3, {1, 256}, bytes)), f32)});
}

TEST_CASE("groups with each mix of fields multiply a token", "[formats]") {
    for (const Type type : {q5_1, mxfp4, q2_k, q3_k, iq1_m, iq2_xs, q1_0, nvfp4, f8_scaled})
        check_tiled(type, {1}, {.exact = false}, false);
}

TEST_CASE("a tiled weight brings its codebook, and reads back without it", "[formats][oclgrind]") {
    check_tiled(iq2_xs, {1}, {.own = false, .gpu = true, .exact = false}, true);

    const Weight saved = WeightFile::open(QUERN_FIXTURES "/formats.gguf")["iq2_xs"];
    Graph g;
    const Value w = g.weight(saved);
    Plan plan = compile(g, {mul_mat(g.input("x", f32, {1, 256}), w), w}, device());
    CHECK_THAT(plan.explain(), ContainsSubstring("weights in tiles"));
    CHECK(plan.read<std::byte>(w) == saved.bytes());
}

// The tests of products have q4_0, q8_0, q4_k and q6_k.
TEST_CASE("q4_1 runs on every skeleton", "[.][slow][formats-all]") { check_every_skeleton(q4_1); }
TEST_CASE("q5_0 runs on every skeleton", "[.][slow][formats-all]") { check_every_skeleton(q5_0); }
TEST_CASE("q5_1 runs on every skeleton", "[.][slow][formats-all]") { check_every_skeleton(q5_1); }
TEST_CASE("iq4_nl runs on every skeleton", "[.][slow][formats-all]") { check_every_skeleton(iq4_nl); }
TEST_CASE("mxfp4 runs on every skeleton", "[.][slow][formats-all]") { check_every_skeleton(mxfp4); }
TEST_CASE("q2_k runs on every skeleton", "[.][slow][formats-all]") { check_every_skeleton(q2_k); }
TEST_CASE("q3_k runs on every skeleton", "[.][slow][formats-all]") { check_every_skeleton(q3_k); }
TEST_CASE("q5_k runs on every skeleton", "[.][slow][formats-all]") { check_every_skeleton(q5_k); }
TEST_CASE("iq1_s runs on every skeleton", "[.][slow][formats-all]") { check_every_skeleton(iq1_s); }
TEST_CASE("iq1_m runs on every skeleton", "[.][slow][formats-all]") { check_every_skeleton(iq1_m); }
TEST_CASE("iq2_xxs runs on every skeleton", "[.][slow][formats-all]") { check_every_skeleton(iq2_xxs); }
TEST_CASE("iq2_xs runs on every skeleton", "[.][slow][formats-all]") { check_every_skeleton(iq2_xs); }
TEST_CASE("iq2_s runs on every skeleton", "[.][slow][formats-all]") { check_every_skeleton(iq2_s); }
TEST_CASE("iq3_xxs runs on every skeleton", "[.][slow][formats-all]") { check_every_skeleton(iq3_xxs); }
TEST_CASE("iq3_s runs on every skeleton", "[.][slow][formats-all]") { check_every_skeleton(iq3_s); }
TEST_CASE("iq4_xs runs on every skeleton", "[.][slow][formats-all]") { check_every_skeleton(iq4_xs); }
TEST_CASE("q1_0 runs on every skeleton", "[.][slow][formats-all]") { check_every_skeleton(q1_0); }
TEST_CASE("q2_0 runs on every skeleton", "[.][slow][formats-all]") { check_every_skeleton(q2_0); }
TEST_CASE("tq1_0 runs on every skeleton", "[.][slow][formats-all]") { check_every_skeleton(tq1_0); }
TEST_CASE("tq2_0 runs on every skeleton", "[.][slow][formats-all]") { check_every_skeleton(tq2_0); }
TEST_CASE("nvfp4 runs on every skeleton", "[.][slow][formats-all]") { check_every_skeleton(nvfp4); }
TEST_CASE("f8_e4m3 runs on every skeleton", "[.][slow][formats-all]") { check_every_skeleton(f8_e4m3); }
TEST_CASE("f8_scaled runs on every skeleton", "[.][slow][formats-all]") { check_every_skeleton(f8_scaled); }

TEST_CASE("experts may have tails", "[.][slow][formats-all]") { check_as_experts(mxfp4); }
TEST_CASE("experts share one codebook", "[.][slow][formats-all]") { check_as_experts(iq2_xxs); }

TEST_CASE("experts may have every format", "[.][slow][formats-all]") {
    for (const Type type : all_types())
        if (is_quantized(type)) check_as_experts(type, {.exact = false});
}

TEST_CASE("a view of blocks of an odd size is copied", "[formats]") {
    Case c;
    c.check({cast(slice(drawn_weight(c, mxfp4, {5, 160}), 1, 32, 128), f32)});
}

TEST_CASE("cast rounds to blocks as the host does", "[formats][oclgrind]") {
    const Type type = GENERATE(q4_0, q4_1, q5_0, q5_1, q8_0, iq4_nl);
    CAPTURE(name_of(type));
    Case c;
    const Value finite = c.input(f32, {5, 96}, uniform(-2, 3)), zeros = c.input(f32, {5, 96}, repeating({0}));
    c.check({cast(finite, type), cast(zeros, type),
             cast(c.input(f32, {5, 96}, except(except(uniform(-2, 2), 40, NAN), 200, INFINITY)), type)});
}

TEST_CASE("a block's greatest magnitude sets its scale, wherever it lies and whatever its sign",
          "[formats][standin][full_wave]") {
    const Fill outlier_in_each_place = [](const Spot& spot) {
        const std::int64_t block = spot.index / 32;
        return spot.index % 32 != block % 32 ? uniform(-1, 1)(spot) : block < 32 ? -8.0 : 8.0;
    };
    Case c;
    c.check({cast(cast(c.input(f32, {64, 32}, outlier_in_each_place), q4_0), f32)});
}

TEST_CASE("set_rows rounds strided rows into a table of blocks", "[formats]") {
    Case c;
    const Size count = c.symbol("count", {3, 0, 1});
    const Value rows = transpose(c.input(f32, {count, 64, 2})), indices = c.input(i64, {count}, counting(count, 2));
    c.check({get_rows(set_rows(c.state(q8_0, {9, 2, 64}), indices, rows), c.input(i32, {9}, counting()))}, and_gpu);
}

TEST_CASE("every writable format takes set_rows and casts from other types", "[.][slow][formats-all]") {
    const Type type = GENERATE(q4_0, q4_1, q5_0, q5_1, q8_0, iq4_nl);
    CAPTURE(name_of(type));
    Case c;
    c.check({set_rows(c.state(type, {9, 64}), c.input(i32, {3}, counting(1, 3)), c.input(f32, {3, 64})),
             cast(c.input(i32, {2, 32}, below(1000000)), type)},
            and_gpu);
}

TEST_CASE("get_rows takes a table for each member of a batch", "[formats]") {
    Case small;
    const Value picked = get_rows(small.input(f32, {2, 3}, counting()),
                                  small.input(i32, {2, 2}, repeating({2, 0, 1, 1})), {.batch_axes = 1});
    CHECK(small.reference(picked) == std::vector<double>{2, 0, 4, 4});

    Case c;
    const Value indices = c.input(i32, {2, 3, 4}, below(5));
    c.check({get_rows(c.input(f16, {2, 3, 5, 24}), indices, {.batch_axes = 2}),
             get_rows(drawn_weight(c, q4_0, {2, 5, 3, 64}), indices, {.batch_axes = 1})});
}

TEST_CASE("casts and rows say what is wrong with their operands", "[formats]") {
    Graph g;
    const Value x = g.input("x", f32, {2, 256}), indices = g.input("indices", i32, {2});
    CHECK_ERROR(GraphError, "cannot round to q4_k, only to the block types q4_0, q4_1", cast(x, q4_k));
    CHECK_ERROR(GraphError, "multiple of 32", cast(slice(x, 1, 0, 33), q4_0));
    CHECK_ERROR(GraphError, "cannot round to mxfp4", set_rows(g.input("a", mxfp4, {4, 256}), indices, x));
    CHECK_ERROR(GraphError, "do not share 1 batch axes",
                get_rows(g.input("b", f32, {3, 4}), indices, {.batch_axes = 1}));
    CHECK_ERROR(GraphError, "has no rows", get_rows(g.input("c", q4_0, {2, 32}), indices, {.batch_axes = 1}));
}

}  // namespace
}  // namespace quern::test

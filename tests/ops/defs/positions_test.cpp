// Position encodings and window partitions, which are all made of other ops.
#include "tests/support/catch.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/fixture.hpp"
#include "tests/support/harness.hpp"

namespace quern::test {
namespace {

std::vector<Value> position_ops(Case& c, Type type) {
    const Size batch = c.symbol("batch", {2, 1, 0}), side = c.symbol("side", {3, 8, 1});
    const Value squares = window_partition(transpose(c.input(type, {batch, 5, side, 4}), 1, 2), 3);
    return {alibi(c.input(type, {batch, 3, 2, side})),
            timestep_embedding(c.input(i32, {batch}, below(1000)), 9),
            get_rel_pos(c.input(type, {2 * side - 1, 4})),
            add_rel_pos(c.input(type, {batch, 6, 2 * side}), c.input(type, {batch, 2, 3, side}),
                        c.input(type, {batch, 2, 3, 2})),
            squares,
            window_unpartition(squares, side, 5)};
}

TEST_CASE("position encodings and window partitions agree with ggml", "[positions][fixture]") {
    Fixture f("positions");
    f.check("softmax of alibi", softmax(alibi(f["scores"], {.max_bias = 4})));
    f.check("timestep_embedding", timestep_embedding(f["steps"], 8));
    f.check("timestep_embedding odd", timestep_embedding(f["steps"], 7, {.max_period = 100}));
    f.check("get_rel_pos", get_rel_pos(f["table"]));
    f.check("add_rel_pos", add_rel_pos(f["grid"], f["across"], f["down"]));
    f.check("window_partition", window_partition(f["image"], 3));
    f.check("window_unpartition", window_unpartition(f["squares"], 4, 7));
}

TEST_CASE("position encodings and window partitions take symbolic sizes", "[positions]") {
    Case c;
    c.check_on_host(position_ops(c, f32));
}

TEST_CASE("position encodings and window partitions on the device", "[.][slow][positions]") {
    Case c;
    c.check(position_ops(c, GENERATE(f32, f16)));
}

TEST_CASE("window_unpartition undoes window_partition for a batch", "[positions]") {
    Case c;
    const Value x = c.weight(f32, {3, 7, 5, 2});
    CHECK(c.reference(window_unpartition(window_partition(x, 4), 7, 5)) == c.reference(contiguous(x)));
}

TEST_CASE("position encodings and window partitions name what does not suit them", "[positions]") {
    Graph g;
    const Value x = g.input("x", f32, {3, 2, 2, 4}), table = g.input("table", f32, {4, 4});
    CHECK_ERROR(GraphError, "alibi: the tensor of scores is f32[4, 4]", alibi(table));
    CHECK_ERROR(GraphError, "the width must be 2 or more", timestep_embedding(x, 1));
    CHECK_ERROR(GraphError, "must be [2 * n - 1, width]", get_rel_pos(table));
    CHECK_ERROR(GraphError, "do not match across", add_rel_pos(table, x, x));
    CHECK_ERROR(GraphError, "the side must be 1 or more", window_partition(x, 0));
    CHECK_ERROR(GraphError, "does not hold whole images of 3 by 2", window_unpartition(x, 3, 2));
}

}  // namespace
}  // namespace quern::test

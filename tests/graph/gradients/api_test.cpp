// What `gradients` promises its callers, whatever the ops.
#include "tests/support/catch.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/own_ops.hpp"

namespace quern::test {
namespace {

using Doubles = std::vector<double>;

/// With an op "moments", which gives x² and x³.
OpRegistry with_moments(std::function<Gradients(const Backward&)> gradient) {
    return with_own_op({.name = "moments",
                        .infer = [](Inference& call) { return std::vector{call.inputs[0], call.inputs[0]}; },
                        .reference =
                            [](const Attributes&, const std::vector<HostArray>& in, std::vector<HostArray>& out) {
                                for (std::size_t i = 0; const double x : in[0].values)
                                    out[0].values[i] = x * x, out[1].values[i++] = x * x * x;
                            },
                        .gradient = std::move(gradient)});
}

TEST_CASE("an app's op supplies its gradient", "[gradients]") {
    Case c;
    c.graph = Graph(with_moments([](const Backward& call) {
        return Gradients{2 * call.inputs[0] * call.gradients[0] + 3 * call.outputs[0] * call.gradients[1]};
    }));
    const Value x = c.input(f32, {3}, counting(1));
    const std::vector<Value> moments = c.graph.apply("moments", {x});
    CHECK(c.reference(gradients(sum(moments[0] - moments[1]), {x})[0]) == Doubles{-1, -8, -21});
    CHECK(c.reference(gradients(sum(moments[1]), {x})[0]) == Doubles{3, 12, 27});
}

TEST_CASE("an op whose gradient is missing or wrong is named", "[gradients]") {
    const auto differentiate = [](std::function<Gradients(const Backward&)> gradient) {
        Graph g(with_moments(std::move(gradient)));
        const Value x = g.input("x", f32, {3});
        gradients(sum(g.apply("moments", {x})[0]), {x});
    };
    CHECK_ERROR(GraphError, "gradients: moments at api_test.cpp:", differentiate({}));
    CHECK_ERROR(GraphError, "this op has no gradient (api_test.cpp:", differentiate({}));
    CHECK_ERROR(GraphError, "it gave f32[] as the gradient of f32[3]",
                differentiate([](const Backward& call) { return Gradients{sum(call.gradients[0])}; }));
    CHECK_ERROR(GraphError, "it gave 2 gradients for 1 inputs",
                differentiate([](const Backward&) { return Gradients(2); }));
    Graph other;
    CHECK_ERROR(GraphError, "belongs to another graph",
                differentiate([&](const Backward&) { return Gradients{other.input("g", f32, {3})}; }));
}

TEST_CASE("an op needs a gradient only between a parameter and the loss", "[gradients]") {
    Case c;
    const Value x = c.input(f32, {1, 3, 2}, repeating({2})), gain = c.input(f32, {}, repeating({5}));
    const Value y = ssm_conv(x, c.input(f32, {2, 2}), c.input(f32, {1, 2, 1})).y;
    const auto total = [](const Value& z) { return sum(z, {.axis = all_axes}); };
    CHECK_ERROR(GraphError, "gradients: ssm_conv at", gradients(total(y), {x}));
    CHECK(c.reference(gradients(total(y + gain), {gain})[0]) == Doubles{6});
    CHECK(c.reference(gradients(total(stop_gradient(y) + stop_gradient(x) * x), {x})[0]) == Doubles(6, 2));
    CHECK(c.reference(gradients(total(cast(argmax(y), f32) * 0 + gain), {x})[0]) == Doubles(6, 0));

    const Value frozen = stop_gradient(x), after = ssm_conv(frozen, c.input(f32, {2, 2}), c.input(f32, {1, 2, 1})).y;
    CHECK(c.reference(gradients(total(after + x), {x})[0]) == Doubles(6, 1));
    CHECK(c.reference(gradients(total(frozen * x), {frozen})[0]) == Doubles(6, 2));
}

TEST_CASE("the loss and the parameters are checked", "[gradients]") {
    Graph g, other;
    const Value x = g.input("x", f32, {32}), loss = sum(x);
    CHECK_ERROR(GraphError, "the loss is f32[32], but must be a single float", gradients(x, {x}));
    CHECK_ERROR(GraphError, "the loss is i32[], but", gradients(argmax(x), {x}));
    CHECK_ERROR(GraphError, "parameter 1 is q4_0[32], but must be f32", gradients(loss, {x, cast(x, q4_0)}));
    CHECK_ERROR(GraphError, "belongs to another graph", gradients(loss, {other.input("x", f32, {32})}));
}

TEST_CASE("any value of floats can be a parameter", "[gradients]") {
    Case c;
    const Value x = c.input(f16, {2}, counting(1)), doubled = x + x, unused = c.input(f32, {3});
    const Value loss = sum(square(doubled));
    const std::vector<Value> results = gradients(loss, {x, doubled, loss, unused});
    CHECK(results[0].type() == f32);
    const std::vector<Doubles> expected{{8, 16}, {4, 8}, {1}, {0, 0, 0}};
    for (std::size_t i = 0; i < results.size(); ++i) CHECK(c.reference(results[i]) == expected[i]);
    c.check_on_host(results);
}

TEST_CASE("gradients pass through rounding unchanged", "[gradients]") {
    for (const Type type : {f16, bf16, q4_0}) {
        Case c;
        const Value x = c.input(f32, {32}), slopes = c.input(f32, {32}, counting(70000));
        CHECK(c.reference(gradients(sum(cast(cast(x, type), f32) * slopes), {x})[0]) == c.reference(slopes));
    }
}

TEST_CASE("gradients read state as it was before the step that updates it", "[gradients]") {
    Case c;
    const Value first = c.state(f32, {4, 3}), second = c.state(f32, {2, 4}), cache = c.state(f32, {5, 2});
    const Value y = mul_mat(tanh(mul_mat(c.input(f32, {c.symbol("batch", {2, 3}), 3}), first)), second);
    const Value loss = mean(square(set_slice(cache, 0, 1, y)), {.axis = all_axes});
    const std::vector<Value> slopes = gradients(loss, {first, second});
    add_slice(second, 0, 0, slopes[1] * -0.1);
    add_slice(first, 0, 0, slopes[0] * -0.1);
    c.check_on_host({loss});
}

}  // namespace
}  // namespace quern::test

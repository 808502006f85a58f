#pragma once

#include "graph/src/plan/planner.hpp"
#include "tests/support/device.hpp"

namespace quern::test {

/// Layers of Llama 3 8B, written op by op. Planning must not read their weights.
struct Llama {
    /// Every name in the graph ends with `suffix`.
    explicit Llama(int layers, Type weight_type = q4_0, std::string suffix = "")
        : weight_type(weight_type), suffix(std::move(suffix)) {
        for (int i = 0; i < layers; ++i) add_layer();
    }

    detail::Blueprint plan_for(const Capabilities& device, bool fuse = true) const {
        return detail::Planner({device, {.fuse = fuse, .chain = false}}).plan(graph, {x});
    }

    Value weight(Type type, const Extents& shape) {
        return graph.weight(
            Weight::from_rows("w" + suffix, type, shape, [](auto&&...) { throw Error("a weight was read"); }));
    }
    Value project(const Value& from, std::int64_t rows) {
        return mul_mat(from, weight(weight_type, {rows, from.size(-1).value()}));
    }
    Value cached(const Value& rows) {
        return slice(set_rows(graph.state(Tensor(device(), f16, {4096, 8, 128})), positions, rows), 0, 0,
                     past + tokens);
    }

    void add_layer() {
        Value normed = rms_norm(x) * weight(f32, {4096});
        const auto heads = [&](std::int64_t count) {
            return reshape(project(normed, count * 128), {tokens, count, 128});
        };
        const Value q = rope(heads(32), positions), k = cached(rope(heads(8), positions)), v = cached(heads(8));
        x = x + project(reshape(attention(q, k, v, {.causal = true}), {tokens, 4096}), 4096);
        normed = rms_norm(x) * weight(f32, {4096});
        const Value gate = project(normed, 14336), up = project(normed, 14336);
        x = x + project(swiglu(gate, up), 4096);
    }

    Type weight_type;
    std::string suffix;
    Graph graph;
    Size tokens = graph.symbol("tokens" + suffix, {.max = 512}), past = graph.symbol("past" + suffix, {0, 4095});
    Value positions = graph.input("positions" + suffix, i32, {tokens});
    Value x = graph.input("x" + suffix, f32, {tokens, 4096});
};

}  // namespace quern::test

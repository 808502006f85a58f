#include <fmt/core.h>

#include "benchmarks/ops/cases.hpp"
#include "ops/src/defs/training/optimizer_ops.hpp"
#include "quern/ops.hpp"

namespace quern::bench {
namespace {

Value admitted_norm(const Value& gradient) {
    Builder& graph = gradient.builder();
    const Value one = graph.constant({1});
    return graph.apply("admit_batch", {full(graph, i64, {}, 0), one, one, gradient}).back();
}

/// A case needs a result, and a state would be copied, so this gives the factors.
Value adamw_step(Operands& o, const Extents& shape) {
    const Value gradient = o.input(shape), factors = abs(gradient.builder().constant({1, 1e-3F, 9, 0}));
    const detail::UpdateRule rule{.beta1 = 0.9, .beta2 = 0.999, .eps = 1e-8};
    gradient.builder().apply("adamw_update",
                             {o.state(shape, f32), o.state(shape, f32), o.state(shape, f32), gradient, factors},
                             Attributes::from(rule));
    return factors;
}

}  // namespace

void add_training_cases(std::vector<OpCase>& cases, const CaseSizes& sizes) {
    const std::int64_t width = sizes.scaled(sizes.is_cpu ? 1024 : 4096, 32);
    const Extents matrix{width, width};
    cases.push_back({fmt::format("mul_mat_strided {0}x{0} transposed by 64", width),
                     [=](Operands& o) { return mul_mat(o.input({64, width}), transpose(o.input(matrix))); }});
    cases.push_back(
        {fmt::format("admit_batch {0}x{0}", width), [=](Operands& o) { return admitted_norm(o.input(matrix)); }});
    cases.push_back({fmt::format("adamw_update {0}x{0}", width), [=](Operands& o) { return adamw_step(o, matrix); }});
}

}  // namespace quern::bench

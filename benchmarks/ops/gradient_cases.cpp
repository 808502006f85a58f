// A forward op together with its backward pass, as training runs them.
#include <fmt/core.h>

#include "benchmarks/ops/cases.hpp"
#include "quern/gradients.hpp"
#include "quern/ops.hpp"

namespace quern::bench {
namespace {

/// The gradient of an f32 input of this shape, for a loss that needs the result of `forward(operands, x)`.
template <class Forward>
OpCase gradient_case(const std::string& name, const Extents& shape, Forward forward) {
    return {"gradient of " + name, [=](Operands& o) {
                const Value x = o.input(shape);
                return gradients(sum(square(forward(o, x)), {.axis = all_axes}), {x})[0];
            }};
}

}  // namespace

void add_gradient_cases(std::vector<OpCase>& cases, const CaseSizes& sizes) {
    const bool small = sizes.is_cpu;
    const std::int64_t tokens = small ? 128 : 512, width = small ? 2048 : 4096;
    const std::int64_t rows = sizes.scaled(small ? 4096 : 14336, 64), sequence = sizes.scaled(small ? 512 : 4096);
    for (const Type type : {q4_0, q4_k})
        cases.push_back(
            gradient_case(fmt::format("mul_mat {} {}x{} by {}", name_of(type), rows, width, tokens), {tokens, width},
                          [=](Operands& o, const Value& x) { return mul_mat(x, o.matrix(type, rows, width)); }));
    for (const std::int64_t head : {64, 128})
        cases.push_back(gradient_case(fmt::format("attention {}x32x{}", sequence, head), {sequence, 32, head},
                                      [=](Operands& o, const Value& q) {
                                          const Extents cache{sequence, 8, head};
                                          return attention(q, o.input(cache), o.input(cache), {.causal = true});
                                      }));
    const std::string matrix = fmt::format(" {}x{}", sequence, width);
    cases.push_back(gradient_case("layer_norm" + matrix, {sequence, width},
                                  [](Operands&, const Value& x) { return layer_norm(x); }));
    cases.push_back(
        gradient_case("softmax" + matrix, {sequence, width}, [](Operands&, const Value& x) { return softmax(x); }));
}

}  // namespace quern::bench

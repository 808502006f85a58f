#include "info/check/samples.hpp"
#include "ops/src/defs/training/optimizer_ops.hpp"
#include "quern/gradients.hpp"
#include "quern/ops.hpp"

namespace quern::info {

using namespace detail;

void add_training_samples(SampleWriter& add) {
    add("admit_batch", [](Trial& t) {
        const std::vector inputs{t.input(i64, {}, {0, 6}), t.input(f32, {}), t.input(f32, {}), t.input(f32, {7}),
                                 t.input(f32, {9, 4001})};
        return t.graph.apply("admit_batch", inputs, Attributes::from(Admission{.batches_per_step = 3, .max_norm = 2}));
    });
    add("mul_mat_strided", [](Trial& t) {
        const Value x = t.input(f32, {37, 300}), y = mul_mat(x, t.input(f32, {43, 300}));
        return out_prod(relu(y + t.input(f32, {43})), x);
    });
    const auto halved = [](const Value& x) { return pool_2d(x, Pooling::max, 2); };
    add("pool_2d", [=](Trial& t) { return halved(t.input(f32, {2, 3, 9, 22})); });
    add("pool_gradient", [=](Trial& t) {
        const Value x = t.input(f32, {2, 3, 9, 22});
        return gradients(sum(square(halved(x)), {.axis = all_axes}), {x});
    });
    for (std::size_t moments = 0; moments < std::size(update_ops); ++moments)
        add(update_ops[moments], [=](Trial& t) {
            std::vector<Value> inputs;
            while (inputs.size() < moments + 2) inputs.push_back(t.input(f32, {5, 1168}, {0.1, 2}));
            inputs.push_back(t.graph.constant({0.5, 0.25, 3, 0}));
            return t.graph.apply(update_ops[moments], inputs,
                                 Attributes::from(UpdateRule{0.1, 0.9, true, 0.9, 0.99, 1e-3}));
        });
}

}  // namespace quern::info

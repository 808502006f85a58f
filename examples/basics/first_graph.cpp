// Builds a tiny classifier, plans it once for the best device, and runs it on batches of two sizes.
#include <fmt/ranges.h>

#include <quern/quern.hpp>

int main() try {
    const quern::Weight weights("weights", quern::f32, {3, 4},
                                std::vector<float>{1, 0, 0, 1,  //
                                                   0, 2, 0, 0,  //
                                                   0, 0, 3, 0});
    const quern::Weight bias("bias", quern::f32, {3}, std::vector<float>{0, 0.5, -0.5});

    quern::Graph g;
    const auto x = g.input("x", quern::f32, {g.symbol("batch", {.max = 8}), 4});
    const auto y = softmax(mul_mat(rms_norm(x), g.weight(weights)) + g.weight(bias));

    auto plan = quern::compile(g, {y}, quern::Device::best());
    fmt::print("{}\n", plan.explain());

    for (const auto& batch : {std::vector<float>{1, 1, 1, 1}, std::vector<float>{2, 0, 0, 0, 0, 2, 0, 0}}) {
        plan.set(x, batch);  // binds "batch"
        plan.run();
        fmt::print("{} -> {:.3f}\n", batch, fmt::join(plan.read<float>(y), " "));
    }
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}

// Trains a net with one hidden layer to follow a sine. Given a file, it saves its work there and resumes from it.
#include <fmt/core.h>

#include <array>
#include <quern/quern.hpp>
#include <random>

int main(int argc, char** argv) try {
    const auto uniform = [](std::int64_t count, float bound, std::int64_t seed) {
        std::mt19937 random(seed);
        std::vector<float> values(count);
        for (float& value : values) value = std::uniform_real_distribution(-bound, bound)(random);
        return values;
    };
    const auto device = quern::Device::best();
    quern::Tensor in(device, quern::f32, {32, 1}), bias(device, quern::f32, {32}), out(device, quern::f32, {1, 32});
    in.write(uniform(32, 1, 1)), bias.write(uniform(32, 2, 2));
    const quern::Optimizer adamw({{"in", in}, {"bias", bias}, {"out", out}}, quern::AdamW{}, {.max_gradient_norm = 1});

    quern::Graph g;
    const auto x = g.input("x", quern::f32, {64, 1}), rate = g.input("rate", quern::f32, {});
    const auto y = mul_mat(tanh(mul_mat(x, g.state(in)) + g.state(bias)), g.state(out));
    const auto loss = mean(square(y - sin(x)), {.axis = quern::all_axes});
    adamw.minimize(g, loss, rate);
    auto plan = quern::compile(g, {loss}, device);

    if (argc > 1 && std::filesystem::exists(argv[1])) quern::load_checkpoint(argv[1], adamw.state());
    for (std::int64_t step = adamw.batches() + 1; step <= 1000; ++step) {
        plan.set(x, uniform(64, 3, step));
        plan.set(rate, std::array{3e-5F * static_cast<float>(1001 - step)});
        plan.run();  // the loss, its gradient and the update
        if (step % 250 != 0) continue;
        fmt::print("step {}: loss {:.5f}\n", step, plan.read<float>(loss)[0]);
        if (argc > 1) quern::save_checkpoint(argv[1], adamw.state());
    }
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}

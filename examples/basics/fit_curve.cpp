// Fits a damped wave to noisy samples with L-BFGS.
#include <fmt/ranges.h>

#include <cmath>
#include <quern/quern.hpp>
#include <random>

int main() try {
    std::mt19937 random;
    std::normal_distribution<float> noise(0, 0.02F);
    std::vector<float> times, samples;
    for (int i = 0; i < 256; ++i) {
        const float t = times.emplace_back(static_cast<float>(i) / 64);
        samples.push_back(2 * std::exp(-0.5F * t) * std::cos(3 * t) + noise(random));
    }

    quern::Tensor coefficients(quern::Device::best(), quern::f32, {3});
    coefficients.write(std::vector<float>{1, 1, 2});

    quern::Graph g;
    const auto coefficient = [&](int i) { return slice(g.state(coefficients), 0, i, i + 1); };
    const auto t = g.constant(times);
    const auto curve = coefficient(0) * exp(-coefficient(1) * t) * cos(coefficient(2) * t);
    const auto loss = mean(square(curve - g.constant(samples)));

    quern::Lbfgs lbfgs(g, loss, {{"coefficients", coefficients}});
    const quern::LbfgsResult result = lbfgs.minimize({.gradient_tolerance = 1e-4});
    fmt::print("{} after {} iterations, with a loss of {:.5f}\n", name_of(result.stop), result.iterations, result.loss);
    fmt::print("height, decay and frequency: {:.1f}\n", fmt::join(coefficients.read<float>(), " "));
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}

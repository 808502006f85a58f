// Adapts a frozen q4_0 layer with LoRA, which trains two thin matrices beside it, and merges them back into the weight.
#include <fmt/core.h>

#include <array>
#include <quern/quern.hpp>
#include <random>

namespace {

constexpr std::int64_t rows = 64, columns = 128, rank = 4, tokens = 256;

std::vector<float> random_values(std::int64_t count, float deviation) {
    static std::mt19937 random;
    std::normal_distribution<float> normal(0, deviation);
    std::vector<float> values(count);
    for (float& value : values) value = normal(random);
    return values;
}

quern::Weight random_matrix(quern::Type type, std::int64_t height, std::int64_t width, float deviation) {
    return {"random", type, {height, width}, random_values(height * width, deviation)};
}

}  // namespace

int main() try {
    const auto device = quern::Device::best();
    const auto frozen = random_matrix(quern::q4_0, rows, columns, 0.1F);
    const auto inputs = random_matrix(quern::f32, tokens, columns, 1);
    // The task differs from what the layer does by a matrix of low rank.
    const auto hidden_down = random_matrix(quern::f32, rank, columns, 0.2F);
    const auto hidden_up = random_matrix(quern::f32, rows, rank, 0.2F);
    const auto error_of = [&](quern::Graph& g, const quern::Value& y) {
        const auto x = g.weight(inputs);
        const auto wanted =
            mul_mat(x, g.weight(frozen)) + mul_mat(mul_mat(x, g.weight(hidden_down)), g.weight(hidden_up));
        return mean(square(y - wanted), {.axis = quern::all_axes});
    };

    // With `up` at zero, training starts from the layer as it is.
    quern::Tensor down(device, quern::f32, {rank, columns});
    const quern::Tensor up(device, quern::f32, {rows, rank});
    down.write(random_values(down.count(), 0.1F));

    quern::Graph training;
    const auto x = training.weight(inputs), rate = training.input("rate", quern::f32, {});
    const auto adapter = mul_mat(mul_mat(x, training.state(down)), training.state(up));
    const auto loss = error_of(training, mul_mat(x, training.weight(frozen)) + adapter);
    quern::Optimizer({{"down", down}, {"up", up}}, quern::AdamW{}).minimize(training, loss, rate);
    auto step = quern::compile(training, {loss}, device);
    step.set(rate, std::array{0.01F});
    for (int done = 0; done <= 200; ++done) {
        step.run();
        if (done % 100 == 0) fmt::print("error after {} steps: {:.4f}\n", done, step.read<float>(loss)[0]);
    }

    // Rounding the sum to q4_0 again costs a little of what was learnt.
    quern::Graph merging;
    const auto change = mul_mat(merging.state(up), transpose(merging.state(down)));
    const auto merged = cast(cast(merging.weight(frozen), quern::f32) + change, quern::q4_0);
    const auto merged_loss = error_of(merging, mul_mat(merging.weight(inputs), merged));
    auto merge = quern::compile(merging, {merged, merged_loss}, device);
    merge.run();
    const quern::Weight adapted("adapted", quern::q4_0, {rows, columns}, merge.read<std::byte>(merged));
    fmt::print("error of the merged weight, in {} bytes: {:.4f}\n", adapted.bytes().size(),
               merge.read<float>(merged_loss)[0]);
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}

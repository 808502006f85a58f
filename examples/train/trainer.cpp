#include "train/trainer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <quern/ops.hpp>
#include <random>

#include "common/progress_line.hpp"
#include "train/network.hpp"

namespace quern::train {

Trainer::Trainer(const DataSet& data, const Recipe& recipe, const Device& device, const CompileOptions& options)
    : data_(data),
      recipe_(recipe),
      parameters_(initial_parameters(device, data.training.height(), data.training.width(), recipe.seed)),
      optimizer_(parameters_, AdamW{}),
      step_(compile_step(device, options)),
      classifier_(compile_classifier(device, options)) {}

BatchPlan Trainer::compile_step(const Device& device, const CompileOptions& options) {
    Graph& g = step_graph_;
    const Examples& examples = data_.training;
    const Value indices = g.input("indices", i32, {recipe_.batch});
    const Value labels = get_rows(g.weight(Weight("labels", i32, {examples.count()}, examples.labels)), indices);
    const Value loss = cross_entropy(logits_of(g, parameters_, get_rows(g.weight(examples.images), indices)), labels);
    optimizer_.minimize(g, loss, learning_rate_);
    return {compile(g, {loss}, device, options), indices, loss};
}

BatchPlan Trainer::compile_classifier(const Device& device, const CompileOptions& options) const {
    Graph g;
    const Value indices = g.input("indices", i32, {recipe_.batch});
    const Value guesses = argmax(logits_of(g, parameters_, get_rows(g.weight(data_.test.images), indices)));
    return {compile(g, {guesses}, device, options), indices, guesses};
}

float Trainer::learning_rate_at(std::int64_t step) const {
    constexpr double warm_up = 0.05;
    const double done = (static_cast<double>(step) + 0.5) / static_cast<double>(recipe_.epochs * epoch_steps());
    return static_cast<float>(recipe_.learning_rate * std::min(done / warm_up, (1 - done) / (1 - warm_up)));
}

double Trainer::train_epoch() {
    const std::int64_t epoch = epochs_done(), steps = epoch_steps();
    std::vector<std::int32_t> order(data_.training.count());
    std::iota(order.begin(), order.end(), 0);
    std::seed_seq seeds{recipe_.seed, epoch};
    std::ranges::shuffle(order, std::mt19937(seeds));

    programs::ProgressLine progress;
    const std::string task = fmt::format("epoch {} of {}", epoch + 1, recipe_.epochs);
    double total_loss = 0;
    for (std::int64_t step = 0; step < steps; ++step) {
        progress.update(task, step, steps);
        step_.plan.set(step_.indices, std::span(order).subspan(step * recipe_.batch, recipe_.batch));
        step_.plan.set(learning_rate_, std::array{learning_rate_at(epoch * steps + step)});
        step_.plan.run();
        total_loss += step_.plan.read<float>(step_.result)[0];
    }
    return total_loss / static_cast<double>(steps);
}

double Trainer::test_accuracy() {
    const std::int64_t count = data_.test.count();
    std::vector<std::int32_t> indices(recipe_.batch);
    std::int64_t right = 0;
    for (std::int64_t first = 0; first < count; first += recipe_.batch) {
        // The last image fills up the last batch.
        for (std::int64_t i = 0; i < recipe_.batch; ++i)
            indices[i] = static_cast<std::int32_t>(std::min(first + i, count - 1));
        classifier_.plan.set(classifier_.indices, indices);
        classifier_.plan.run();
        const auto guesses = classifier_.plan.read<std::int32_t>(classifier_.result);
        for (std::int64_t i = 0; i < std::min(recipe_.batch, count - first); ++i)
            right += guesses[i] == data_.test.labels[first + i] ? 1 : 0;
    }
    return static_cast<double>(right) / static_cast<double>(count);
}

}  // namespace quern::train

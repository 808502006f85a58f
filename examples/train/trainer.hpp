#pragma once

#include <quern/optimizer.hpp>
#include <quern/plan.hpp>

#include "train/data_set.hpp"

namespace quern::train {

struct Recipe {
    std::int64_t epochs = 3, batch = 64, seed = 1;
    /// The peak. It is reached after a short warm-up, and then falls evenly to zero.
    double learning_rate = 3e-3;
};

/// A plan that takes the numbers of a batch of examples.
struct BatchPlan {
    Plan plan;
    Value indices, result;
};

/// Trains the net with AdamW. What an epoch does depends only on the recipe and on `state`.
class Trainer {
public:
    /// The data must outlive it.
    Trainer(const DataSet& data, const Recipe& recipe, const Device& device, const CompileOptions& options);

    const NamedTensors& state() const { return optimizer_.state(); }
    Plan& training_plan() { return step_.plan; }
    std::int64_t epochs_done() const { return optimizer_.batches() / epoch_steps(); }

    /// Returns the mean loss. The examples that do not fill a last batch wait for another epoch's shuffle.
    double train_epoch();
    /// The share of the test images that get their own class.
    double test_accuracy();

private:
    std::int64_t epoch_steps() const { return data_.training.count() / recipe_.batch; }
    float learning_rate_at(std::int64_t step) const;
    BatchPlan compile_step(const Device& device, const CompileOptions& options);
    BatchPlan compile_classifier(const Device& device, const CompileOptions& options) const;

    const DataSet& data_;
    Recipe recipe_;
    NamedTensors parameters_;
    Optimizer optimizer_;
    Graph step_graph_;
    Value learning_rate_ = step_graph_.input("learning rate", f32, {});
    BatchPlan step_, classifier_;
};

}  // namespace quern::train

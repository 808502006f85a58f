#include "quern/optimizer.hpp"

#include <cmath>

#include "graph/src/ir/gradients.hpp"
#include "graph/src/training/parameters.hpp"
#include "ops/src/defs/training/optimizer_ops.hpp"
#include "quern/ops.hpp"
#include "runtime/src/base/fail.hpp"

namespace quern {

using namespace detail;

namespace {

UpdateRule update_rule_of(const Optimizer::Rule& rule) {
    if (const auto* sgd = std::get_if<Sgd>(&rule))
        return {.weight_decay = sgd->weight_decay, .momentum = sgd->momentum, .nesterov = sgd->nesterov};
    const auto& [beta1, beta2, eps, weight_decay] = std::get<AdamW>(rule);
    return {.weight_decay = weight_decay, .beta1 = beta1, .beta2 = beta2, .eps = eps};
}

/// The starts of their names in a checkpoint.
std::vector<std::string> moments_of(const Optimizer::Rule& rule) {
    if (std::holds_alternative<AdamW>(rule)) return {"mean.", "square."};
    if (std::get<Sgd>(rule).momentum != 0) return {"velocity."};
    return {};
}

void check_settings(const Optimizer::Rule& rule, const OptimizerOptions& options) {
    const auto demand = [](bool holds, std::string_view name, auto value, std::string_view range) {
        if (!holds) fail<ArgumentError>("Optimizer: {} is {}, but must be {}", name, value, range);
    };
    const UpdateRule update = update_rule_of(rule);
    for (const auto& [name, value] :
         {std::pair{"momentum", update.momentum}, {"beta1", update.beta1}, {"beta2", update.beta2}})
        demand(value >= 0 && value < 1, name, value, "at least 0 and below 1");
    demand(update.weight_decay >= 0 && std::isfinite(update.weight_decay), "weight_decay", update.weight_decay,
           "finite and at least 0");
    // A parameter whose gradient has always been zero would move by 0 / 0.
    demand(std::holds_alternative<Sgd>(rule) || std::isnormal(static_cast<float>(std::max(update.eps, 0.0))), "eps",
           update.eps, "above 0 and within the range of f32");
    demand(options.max_gradient_norm > 0, "max_gradient_norm", options.max_gradient_norm, "above 0");
    demand(options.batches_per_step >= 1, "batches_per_step", options.batches_per_step, "at least 1");
}

}  // namespace

Optimizer::Optimizer(NamedTensors parameters, Rule rule, const OptimizerOptions& options)
    : parameters_(std::move(parameters)), state_(parameters_), rule_(rule), options_(options) {
    check_parameters("Optimizer", parameters_);
    check_settings(rule_, options_);
    add_optimizer_state(state_, "batches", i64, {});
    std::vector<std::string> kinds = moments_of(rule_);
    if (options_.batches_per_step > 1) kinds.emplace_back("gradient_sum.");
    for (const std::string& kind : kinds)
        for (const auto& [name, tensor] : parameters_) add_optimizer_state(state_, kind + name, f32, tensor.shape());
}

Value Optimizer::minimize(Graph& graph, const Value& loss, const Value& learning_rate, Location where) const {
    const auto own = [&](const std::string& name) { return graph.state(optimizer_state(state_, name)); };
    const bool accumulates = options_.batches_per_step > 1;
    std::vector<Value> sums = parameter_gradients("Optimizer", graph, loss, parameters_, where);
    if (auto sum = sums.begin(); accumulates)
        for (const auto& [name, tensor] : parameters_) *sum = add(*sum, own("gradient_sum." + name), where), ++sum;

    std::vector<Value> inputs{own("batches"), loss, learning_rate};
    inputs.insert(inputs.end(), sums.begin(), sums.end());
    const Admission admission{options_.batches_per_step, options_.max_gradient_norm};
    const std::vector<Value> admitted = graph.apply("admit_batch", inputs, Attributes::from(admission), where);
    const Value &factors = admitted[1], &norm = admitted[2];
    const Value ends_step = reshape(slice(factors, 0, StepFactor::step, StepFactor::step + 1), {});

    const std::vector<std::string> moments = moments_of(rule_);
    const std::vector<bool> is_behind_loss = values_behind(data_of(graph), loss);
    for (auto next = sums.begin(); const auto& [name, tensor] : parameters_) {
        const Value parameter = graph.state(tensor), gradient = *next++;
        const bool has_gradient = is_behind_loss[parameter.index()];
        if (!has_gradient && !accumulates) continue;
        std::vector operands{parameter};
        for (const std::string& moment : moments) operands.push_back(own(moment + name));
        // Another graph's batch may have given it one earlier in this step. Factors of zero make no update.
        operands.insert(operands.end(),
                        {gradient, has_gradient ? factors : factors * step(sum(abs(gradient), {.axis = all_axes}))});
        graph.apply(update_ops[moments.size()], operands, Attributes::from(update_rule_of(rule_)), where);
        if (accumulates) overwrite(own("gradient_sum." + name), quern::where(ends_step, 0, gradient), where);
    }
    return norm;
}

std::int64_t Optimizer::batches() const { return optimizer_state(state_, "batches").read<std::int64_t>()[0]; }

}  // namespace quern

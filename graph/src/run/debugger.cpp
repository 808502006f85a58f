#include "graph/src/run/debugger.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "graph/src/ir/interpreter.hpp"
#include "graph/src/run/comparison.hpp"
#include "ops/src/core/definition.hpp"

namespace quern::detail {
namespace {

bool is_nan(double value) { return std::isnan(value); }

/// As "[2, 17]".
std::string describe_position(const Extents& shape, std::int64_t index) {
    std::string text;
    for (std::size_t axis = shape.size(); axis-- > 0; index /= shape[axis])
        text.insert(0, fmt::format("{}{}", axis == 0 ? "" : ", ", index % shape[axis]));
    return "[" + text + "]";
}

[[noreturn]] void stop_at(const Task& task, const std::string& finding) {
    fail<NumericError>("{}: {}, in {} as {} ({})", task.node.label, finding, describe_operands(task),
                       task.variant != nullptr ? task.variant->full_name() : "host/reference",
                       describe(task.node.where));
}

}  // namespace

void Debugger::reach(std::size_t step) {
    const auto& steps = host_.list.steps;
    const auto& tasks = host_.list.tasks;
    const std::size_t next = step < steps.size() ? steps[step].task : tasks.size();
    if (step > 0 && std::cmp_equal(steps[step - 1].task, next)) return;
    // The run will report the fault, and what follows it means nothing.
    if (host_.has_fault()) return;

    // The value that is at fault is shown too.
    show_values(next);
    if (step > 0 && (options_.stop_at_nan || options_.check_steps)) {
        const Task& done = tasks[steps[step - 1].task];
        const auto outputs = host_.read(done.outputs);
        if (options_.stop_at_nan) check_for_nan(done, outputs);
        if (options_.check_steps && steps[step - 1].kind == Step::Kind::kernel && done.node.op->reference)
            check_against_reference(done, outputs);
    }
    if (next == tasks.size()) return;
    const Task& task = tasks[next];
    const std::size_t needed = options_.check_steps   ? task.inputs.size()
                               : options_.stop_at_nan ? task.node.op->updated_inputs
                                                      : 0;
    inputs_ = host_.read(std::span(task.inputs).first(needed));
}

void Debugger::check_for_nan(const Task& task, const std::vector<HostArray>& outputs) const {
    const std::size_t updated = task.node.op->updated_inputs;
    for (std::size_t output = 0; output < outputs.size(); ++output)
        for (std::size_t i = 0; i < outputs[output].values.size(); ++i) {
            // The rows of a cache that are not written may hold anything.
            if (!is_nan(outputs[output].values[i]) || (output < updated && is_nan(inputs_[output].values[i]))) continue;
            std::string finding = "the result holds a NaN at " + describe_position(outputs[output].shape, i);
            const auto inputs = host_.read(std::span(task.inputs).subspan(updated));
            const auto source = std::ranges::find_if(
                inputs, [](const HostArray& input) { return std::ranges::any_of(input.values, is_nan); });
            if (source != inputs.end())
                finding += fmt::format(", and operand {} held one already", updated + (source - inputs.begin()));
            stop_at(task, finding);
        }
}

void Debugger::check_against_reference(const Task& task, const std::vector<HostArray>& outputs) const {
    const auto expected = host_.reference(task, inputs_);
    const double tolerance = options_.tolerance.value_or(tolerance_of(task, precision_));
    for (std::size_t i = 0; i < outputs.size(); ++i) {
        if (may_have_lost_digits(expected[i])) continue;
        if (const auto fault = discrepancy(outputs[i], expected[i], tolerance); !fault.empty())
            stop_at(task, "the result differs from the reference: " + fault);
    }
}

void Debugger::show_values(std::size_t tasks_done) {
    const auto& watches = host_.list.watches;
    for (; options_.on_value && next_watch_ < watches.size() && watches[next_watch_].tasks_before <= tasks_done;
         ++next_watch_) {
        const auto& [name, operand, tasks_before] = watches[next_watch_];
        Tensor copy(device_, operand.type, evaluate(operand.shape, host_.bindings));
        copy.write(host_.read_bytes(operand));
        options_.on_value(name, copy);
    }
}

}  // namespace quern::detail

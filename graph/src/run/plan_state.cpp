#include "graph/src/run/plan_state.hpp"

#include <algorithm>
#include <tuple>

#include "ops/src/core/definition.hpp"
#include "runtime/src/memory/host_data.hpp"
#include "runtime/src/memory/tensor_storage.hpp"
#include "runtime/src/os/fork.hpp"

namespace quern::detail {

PlanState::PlanState(const Graph& graph, const std::vector<int>& outputs, std::unique_ptr<Executor> executor)
    : graph_id_(graph.id()),
      values_(data_of(graph).values),
      symbols_(data_of(graph).symbols, values_),
      executor_(std::move(executor)),
      demands_(executor_->demands()) {
    for (const int value : demands_.inputs) inputs_[value] = {values_[value].type.count()};
    for (const int value : outputs) outputs_[value] = {values_[value].type.count()};
    last_bindings_.reserve(data_of(graph).symbols.size());
}

PlanState::~PlanState() {
    // Its stages would take their leave of other ranks in the parent's name.
    if (is_forked_child()) std::ignore = executor_.release();
}

int PlanState::index_of(const Value& value, std::string_view action) const {
    if (value.graph_id() != graph_id_)
        fail<ArgumentError>("cannot {} this {}: it belongs to another graph", action, value.tensor_type());
    if (value.index() >= std::ssize(values_))
        fail<ArgumentError>("cannot {} this {}: it was added after the plan was compiled", action, value.tensor_type());
    return value.index();
}

void PlanState::set(const Value& input, HostData values) {
    const int index = index_of(input, "set");
    const ValueData& data = values_[index];
    if (data.origin != ValueData::Origin::input)
        fail<ArgumentError>("cannot set this {}: it is not an input", data.type);
    const std::int64_t count = count_as(fmt::format("the input '{}'", data.name), input.type(), values);
    const auto slot = inputs_.find(index);
    if (slot != inputs_.end() && slot->second.bound)
        fail<ArgumentError>("the input '{}' is bound to a tensor; write to that instead", data.name);
    const bool is_used = slot != inputs_.end();
    symbols_.note_values(index, count, is_used);
    if (!is_used) return;

    slot->second.given.reset();
    executor_->write_input(index, values);
    slot->second.given = count;
}

void PlanState::bind(const Value& value, const Tensor& tensor) {
    check_outside_series("bind");
    const int index = index_of(value, "bind");
    const bool is_input = inputs_.contains(index);
    const auto refuse = [&](std::string_view reason) {
        fail<ArgumentError>("cannot bind this {} to a tensor {}: {}", value.tensor_type(),
                            describe(tensor.type(), tensor.shape()), reason);
    };
    if (!is_input && (!outputs_.contains(index) || values_[index].weight))
        refuse("it is not an input or a computed output of the plan");
    if (!executor_->can_bind_on(tensor.device())) refuse("the tensor is on another device");
    if (tensor.type() != value.type()) refuse("their types differ");
    if (!is_input && TensorStorage::of(tensor).is_read_only()) refuse("its buffer is read-only");
    // Steps assume that what they write is not what they, or later ones, read under another name.
    const auto holds_tensor = [&](const auto& entry) { return entry.first != index && entry.second.bound == tensor; };
    const auto is_state = [&](int state) { return values_[state].state == tensor; };
    if (std::ranges::any_of(outputs_, holds_tensor) || std::ranges::any_of(demands_.states, is_state) ||
        (!is_input && std::ranges::any_of(inputs_, holds_tensor)))
        refuse("the plan already uses that tensor");

    Slot& slot = (is_input ? inputs_ : outputs_).at(index);
    if (is_input) symbols_.note_tensor(index, tensor);
    slot.bound = tensor;
    has_results_ = has_results_ && is_input;
    slot.is_half_bound = true;
    executor_->bind(index, tensor);
    slot.is_half_bound = false;
}

void PlanState::check_outside_series(std::string_view action) const {
    if (in_series_) fail<ArgumentError>("cannot {} a plan from within its series of runs", action);
}

void PlanState::check_ready() {
    refuse_forked_child();
    for (const auto& [index, slot] : inputs_)
        if (!slot.bound && !slot.given) fail<ArgumentError>("the input '{}' has not been set", values_[index].name);
    symbols_.settle();
    const std::vector<Binding>& bindings = symbols_.bindings();
    for (const Symbol& symbol : demands_.symbols)
        if (std::ranges::count(bindings, symbol.id, &Binding::symbol) == 0)
            fail<ArgumentError>("the symbol '{}' has no value; give it one with `Plan::set`", symbol.name);
    for (const auto& [size, limit, message] : demands_.requirements)
        if (evaluate(size, bindings) > evaluate(limit, bindings))
            fail<ArgumentError>("{}{}", message, symbols_.describe());

    for (const auto* slots : {&inputs_, &outputs_})
        for (const auto& [index, slot] : *slots) {
            const std::int64_t count = evaluate(slot.count, bindings);
            if (slot.is_half_bound)
                fail<ArgumentError>("binding a tensor to {} failed; bind one again before the plan runs",
                                    values_[index].type);
            if (slot.bound && slot.bound->count() < count)
                fail<ArgumentError>("a tensor of {} values is too small for {}{}", slot.bound->count(),
                                    values_[index].type, symbols_.describe());
            if (!slot.bound && slot.given && *slot.given != count)
                fail<ArgumentError>("the input '{}' was given {} values, but is {}{}", values_[index].name, *slot.given,
                                    values_[index].type, symbols_.describe());
        }
}

void PlanState::run(const std::atomic<bool>* cancelled) {
    has_results_ = false;
    last_bindings_ = symbols_.bindings();
    executor_->run(symbols_.bindings(), cancelled);
    has_results_ = true;
}

void PlanState::run_series(std::int64_t count, const std::function<void(std::int64_t)>& prepare,
                           const std::function<void(std::int64_t)>& collect) {
    check_outside_series("run");
    if (count < 0) fail<ArgumentError>("a series cannot have {} runs", count);
    const auto before = [&](std::int64_t run) -> const std::vector<Binding>& {
        if (prepare) prepare(run);
        check_ready();
        has_results_ = false;
        return symbols_.bindings();
    };
    const auto after = [&](std::int64_t run, const std::vector<Binding>& bindings) {
        last_bindings_ = bindings;
        has_results_ = true;
        if (collect) collect(run);
    };
    in_series_ = true;
    try {
        executor_->run_series({count, before, after});
    } catch (...) {
        in_series_ = has_results_ = false;
        throw;
    }
    in_series_ = false;
}

Extents PlanState::shape(const Value& output) const {
    const int index = index_of(output, "read");
    const auto refuse = [&](std::string_view reason) {
        fail<ArgumentError>("cannot read this {}: {}", output.tensor_type(), reason);
    };
    if (!outputs_.contains(index)) refuse("it is not one of the outputs that were given to compile");
    if (!has_results_ && !values_[index].weight) refuse("the plan has not been run, or its last run failed");
    return evaluate(output.shape(), last_bindings_);
}

void PlanState::read_into(const Value& output, HostSpace values) {
    const std::int64_t count = count_of(shape(output)), room = count_as("the output", output.type(), values);
    if (room != count)
        fail<ArgumentError>("the output is {}, but the host's array has room for {} values",
                            describe(output.type(), shape(output)), room);
    executor_->read_output(output.index(), count, values);
}

std::span<const float> PlanState::view(const Value& output) {
    const auto count = static_cast<std::size_t>(count_of(shape(output)));
    if (const std::byte* bytes = executor_->output_on_host(output.index()); bytes != nullptr && output.type() == f32)
        return {reinterpret_cast<const float*>(bytes), count};
    std::vector<float>& copy = viewed_[output.index()];
    copy.resize(count);
    read_into(output, copy);
    return copy;
}

}  // namespace quern::detail

#include "graph/src/trials/small_call.hpp"

#include <algorithm>
#include <set>

#include "graph/src/trials/low_sizes.hpp"
#include "graph/src/trials/rounded_operands.hpp"
#include "graph/src/trials/strided_input.hpp"
#include "ops/src/core/definition.hpp"
#include "ops/src/core/dispatch.hpp"
#include "quern/ops/views.hpp"

namespace quern::detail {
namespace {

/// Calls `visit` with each size among the attributes.
void for_each_size(auto& attributes, const auto& visit) {
    for (auto& [name, field] : attributes.entries) {
        if (auto* size = std::get_if<Size>(&field)) visit(*size);
        if (auto* shape = std::get_if<Shape>(&field)) std::ranges::for_each(*shape, visit);
    }
}

void for_each_size_of(auto& operands, const auto& visit) {
    for (auto& operand : operands) {
        std::ranges::for_each(operand.shape, visit);
        std::ranges::for_each(operand.strides, visit);
    }
}

std::map<std::uint64_t, Symbol> symbols_of(const Task& task) {
    std::map<std::uint64_t, Symbol> symbols;
    const auto note = [&](const Size& size) {
        for (const Symbol& symbol : symbols_in(size)) symbols[symbol.id] = symbol;
    };
    for_each_size_of(task.inputs, note);
    for_each_size(task.node.attributes, note);
    return symbols;
}

double count_in(const Trial& trial, const TensorType& type) {
    return static_cast<double>(evaluate(type.count(), trial.bindings()));
}

/// Those of its operands and its results.
double values_in(const Trial& trial) {
    double count = 0;
    for (const ValueData& value : data_of(trial.graph).values) count += count_in(trial, value.type);
    return count;
}

/// How many of the last axes make up a row of that length.
int axes_in_row(const Shape& shape, std::int64_t length) {
    int axes = 1;
    while (axes < std::ssize(shape) && count_of(std::span(shape).last(axes)).max() < length) ++axes;
    return axes;
}

double results_of(const Trial& trial) { return std::max(count_in(trial, trial.outputs.back().tensor_type()), 1.0); }

}  // namespace

SmallCall::SmallCall(const Task& task, const StepList& list, const Blueprint& blueprint, const Lessons& lessons,
                     Device device, std::span<const Round> rounds, const std::function<double(const Work&)>& cost_of)
    : task_(task),
      list_(list),
      registry_(*blueprint.graph.registry),
      op_(task.node.op->name),
      // The node has its fusions and its range already.
      settings_{blueprint.device,
                {.precision = blueprint.precision, .fuse = false, .by_rows = false},
                {.tuning = lessons.tuning, .excluded = lessons.excluded}},
      device_(std::move(device)),
      cuts_{.symbol_reach = rounds.front().symbol_reach} {
    registry_.add(define_strided_view());
    add_rounding_ops(registry_);
    // On its own, a cast that changes nothing would be dropped.
    if (op_ == "cast" && task.inputs[0].type == task.outputs[0].type) {
        OpDefinition copy = *task.node.op;
        copy.name = op_ = "trial.cast";
        registry_.add(std::move(copy));
    }
    for (std::size_t input = 0; input < task.inputs.size(); ++input)
        for (int axis = 0; axis < task.inputs[input].rank(); ++axis)
            if (const Size& size = task.inputs[input].shape[axis]; size.is_constant())
                cuts_.lengths[{size.value(), role_of(task, input, axis)}] = size.value();
    for_each_size(task.node.attributes, [&](const Size& size) {
        if (size.is_constant()) cuts_.lengths[axes_of(cuts_, size.value())] = size.value();
    });

    const std::optional<Measure> whole = measure(cuts_);
    if (!whole) throw GraphError("the variant does not take the call on its own");
    work_ = whole->work;
    const auto attempt = [&](const Cuts& shorter, bool keeps_programs) {
        const std::optional<Measure> found = measure(shorter);
        const bool is_taken = found && (!keeps_programs || found->programs == whole->programs);
        if (is_taken) cuts_ = shorter, work_ = found->work;
        return is_taken;
    };
    for (const Round& round : rounds) {
        const auto is_costly = [&] { return cost_of(work_) > round.enough; };
        std::set<std::int64_t, std::greater<>> lengths;
        for (const auto& [axes, length] : cuts_.lengths) lengths.insert(axes.length);
        for (const std::int64_t length : lengths)
            for (const Cuts& shorter : shorter_at(length, round))
                if (!is_costly() || attempt(shorter, round.keeps_programs)) break;
        if (is_costly() && round.symbol_reach < cuts_.symbol_reach)
            attempt({cuts_.lengths, round.symbol_reach}, round.keeps_programs);
    }
    if (!symbols_of(task).empty()) attempt({cuts_.lengths, cuts_.symbol_reach, /*narrows_symbols=*/true}, true);
}

std::vector<SmallCall::Cuts> SmallCall::shorter_at(std::int64_t length, const Round& round) const {
    Cuts together = cuts_;
    std::vector<Cuts> ways;
    for (const auto& [axes, now] : cuts_.lengths) {
        // Each expert is a whole matrix.
        const std::int64_t limit =
            axes.role == AxisRole::experts ? std::min<std::int64_t>(round.length, 16) : round.length;
        // The remainder keeps a ragged axis ragged, and a whole number of blocks whole.
        const std::int64_t shorter = limit + axes.length % std::min<std::int64_t>(limit, 256);
        if (axes.length != length || shorter >= now || (round.keeps_columns && axes.role == AxisRole::columns))
            continue;
        together.lengths[axes] = ways.emplace_back(cuts_).lengths[axes] = shorter;
    }
    if (ways.size() > 1) ways.insert(ways.begin(), together);
    return ways;
}

SmallCall::Axes SmallCall::axes_of(const Cuts& cuts, std::int64_t length) const {
    const Axes rows{length, AxisRole::table_rows};
    return task_.node.op->updated_inputs > 0 && cuts.lengths.contains(rows) ? rows : Axes{length};
}

std::map<std::uint64_t, Size> SmallCall::add_symbols(Trial& trial, const Cuts& cuts) const {
    const RowRange& range = list_.range;
    std::map<std::uint64_t, Size> own;
    for (auto [id, symbol] : symbols_of(task_)) {
        if (std::ranges::count(range.symbols(), id, &Symbol::id) != 0) continue;
        const std::int64_t value = low_value(symbol.bounds, cuts.symbol_reach);
        if (cuts.narrows_symbols) symbol.bounds.max = std::min(symbol.bounds.max, value + 4096);
        own[id] = trial.symbol(symbol, value);
    }

    const std::vector<Binding> point = low_values_in(range, cuts.symbol_reach);
    std::vector<std::uint64_t> ids;
    ids.reserve(point.size());
    for (std::size_t i = 0; i < point.size(); ++i)
        ids.push_back(symbols_in(trial.symbol(range.symbols()[i], point[i].value)).front().id);
    const RowRange own_range = range.renumbered(ids);
    for (std::size_t i = 0; i < ids.size(); ++i) own[range.symbols()[i].id] = own_range.size_of(own_range.symbols()[i]);
    return own;
}

std::map<std::uint64_t, Layout> SmallCall::add_call(Trial& trial, const std::vector<Operand>& operands,
                                                    const Attributes& attributes, const std::vector<DataRange>& ranges,
                                                    const Choices& choices) const {
    std::vector<Value> inputs;
    std::map<std::uint64_t, Layout> layouts;
    for (std::size_t i = 0; i < operands.size(); ++i) {
        const Operand &operand = operands[i], &original = task_.inputs[i];
        const bool is_matrix = list_.storages[original.address.storage].kind == Storage::Kind::weight &&
                               !is_integer(original.type) && original.rank() > 1 && lies_plainly(original) &&
                               std::ranges::all_of(original.shape, &Size::is_constant);
        if (!is_matrix) {
            const Value input = strided_input(trial, operand, ranges[i]);
            inputs.push_back(original.layout->rounding ? from_rounding_step(input) : input);
            continue;
        }
        inputs.push_back(trial.weight(operand.type, evaluate(operand.shape, {}), ranges[i]));
        const bool is_chosen = choices.layout && task_.node.op->traits->reads_tiles(attributes, i);
        layouts[data_of(trial.graph).values.back().weight->id()] = is_chosen ? *choices.layout : *original.layout;
    }
    trial.outputs = apply_consistently(trial.graph, op_, inputs, attributes, task_.node.where);
    for (std::size_t i = 0; i < task_.outputs.size(); ++i) {
        const auto& rounding = task_.outputs[i].layout->rounding;
        if (!rounding) continue;
        const Value result = trial.outputs[i];
        trial.outputs[i] = as_read_rounded(result, *rounding, axes_in_row(task_.outputs[i].shape, rounding->columns));
        if (rounding->plain_bytes > 0) trial.outputs.push_back(contiguous(result));
    }
    return layouts;
}

SmallCall::Form SmallCall::form(const Cuts& cuts, const Choices& choices) const {
    Form form{Trial(device_, registry_), settings_};
    Trial& trial = form.trial;
    Attributes attributes = choices.attributes.value_or(task_.node.attributes);
    for_each_size(attributes, [&](Size& size) {
        if (size.is_constant()) size = cuts.lengths.at(axes_of(cuts, size.value()));
    });
    std::vector<Operand> operands;
    for (const Operand& input : task_.inputs) {
        Shape shape = input.shape;
        for (int axis = 0; axis < input.rank(); ++axis)
            if (Size& size = shape[axis]; size.is_constant())
                size = cuts.lengths.at({size.value(), role_of(task_, operands.size(), axis)});
        operands.push_back(shortened(input, shape));
    }
    for (const auto& [id, own] : add_symbols(trial, cuts)) {
        substitute(attributes, id, own);
        for_each_size_of(operands, [&, &id = id, &own = own](Size& size) { size = substituted(size, id, own); });
    }

    // The same call with the symbols' values.
    const auto fix = [&](Size& size) { size = evaluate(size, trial.bindings()); };
    Attributes fixed_attributes = attributes;
    Call fixed{fixed_attributes, operands, {}, settings_.device, settings_.options.precision};
    for_each_size(fixed_attributes, fix);
    for_each_size_of(fixed.inputs, fix);

    // The relative error of a few sums means nothing if they cancel.
    const bool has_few_results = task_.outputs.back().count().max() < 256;
    const DataRange floats = choices.range.value_or(has_few_results ? DataRange{0.25, 2} : DataRange{});
    const DataRange integers{0, static_cast<double>(choices.index_end)};
    std::vector<DataRange> ranges;
    ranges.reserve(operands.size());
    for (std::size_t i = 0; i < operands.size(); ++i)
        ranges.push_back(
            range_of_input(task_.node, fixed, i).value_or(is_integer(operands[i].type) ? integers : floats));

    if (cut_to_pattern(task_.node, fixed.inputs, choices.pattern_rows)) {
        Trial pattern(device_, registry_);
        add_call(pattern, fixed.inputs, fixed_attributes, ranges, choices);
        trial.repeat(std::move(pattern));
    }
    const auto layouts = add_call(trial, operands, attributes, ranges, choices);
    form.settings.lessons.placed_layout = [layouts](const Weight& weight) { return layouts.at(weight.id()); };
    form.settings.options.preferred = choices.variant.value_or(task_.variant->full_name());
    return form;
}

std::optional<SmallCall::Measure> SmallCall::measure(const Cuts& cuts) const {
    try {
        auto [trial, settings] = form(cuts, {});
        const StepList list = trial.steps(settings);
        const Variant& variant = registry_[op_].variants[task_.variant - task_.node.op->variants.data()];
        if (task_run_by(list, variant) == nullptr) return {};

        Measure measure{programs_of(list), {.values = values_in(trial)}};
        Work& work = measure.work;
        for (const Step& step : list.steps) work.flops += static_cast<double>(evaluate(step.flops, trial.bindings()));
        // A value that a reference meets is drawn, decoded and copied about. One that repeats it is only copied.
        const Trial& reckoned = trial.pattern() != nullptr ? *trial.pattern() : trial;
        work.on_host = work.flops * results_of(reckoned) / results_of(trial) + 16 * values_in(reckoned) +
                       2 * work.values + 16 * results_of(trial);

        // A fused op's own inference trusts the pass that made it. Its parts tell whether the cuts suit each other.
        if (const OpTraits& traits = *task_.node.op->traits; traits.internal && traits.decomposition) {
            const auto is_the_call = [&](const Node& node) { return node.op->name == op_; };
            const Node node = *std::ranges::find_if(data_of(trial.graph).nodes, is_the_call);
            std::vector<Value> inputs;
            inputs.reserve(node.inputs.size());
            for (const int input : node.inputs) inputs.push_back(GraphAccess::value_at(trial.graph, input));
            if (!inputs.empty()) traits.decomposition(node.attributes, inputs);
        }
        return measure;
    } catch (const GraphError&) {
        return {};
    } catch (const ArgumentError&) {
        // A weight's rows must be whole blocks.
        return {};
    }
}

}  // namespace quern::detail

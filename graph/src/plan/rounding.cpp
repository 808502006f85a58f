#include <algorithm>

#include "graph/src/plan/phases.hpp"
#include "graph/src/plan/selection.hpp"
#include "ops/src/core/dispatch.hpp"

namespace quern::detail {
namespace {

/// A value whose writer can round it, and who reads it.
struct Roundable {
    Operand* written = nullptr;
    /// The length of the rows that it can write in the usual order, and woven. Zero if it cannot.
    std::int64_t usual_columns = 0, woven_columns = 0;
    /// As its first such reader wants it.
    std::optional<Rounding> form{};
    std::vector<Operand*> rounding_readers{};
    bool is_read_plain = false;

    /// The form in which a task would take it as that input, if the writer has that form.
    std::optional<Rounding> form_for(const Task& task, std::size_t input, const PlannerSettings& settings) const {
        if (task.variant == nullptr || !task.variant->traits->rounds_input) return {};
        const VariantTraits& traits = *task.variant->traits;
        const Operand& read = task.inputs[input];
        const std::int64_t columns = traits.takes_woven ? woven_columns : usual_columns;
        const bool is_whole = is_dense(read) && read.address.offset == 0 && read.rank() > 0 && columns > 0 &&
                              read.shape.back() == columns && read.count() == written->count();
        const auto type = is_whole ? traits.rounds_input(call_of(task, settings), input) : std::nullopt;
        if (!type) return {};
        return Rounding{*type, ceil_div(written->count().max(), columns), columns, 0, traits.takes_woven};
    }
};

std::map<int, Roundable> roundables_of(StepList& list, const PlannerSettings& settings) {
    std::map<int, Roundable> values;
    for (Task& task : list.tasks) {
        for (std::size_t i = 0; i < task.inputs.size(); ++i) {
            const auto found = values.find(task.inputs[i].address.storage);
            if (found == values.end()) continue;
            Roundable& value = found->second;
            if (const auto form = value.form_for(task, i, settings); form && value.form.value_or(*form) == *form)
                value.form = form, value.rounding_readers.push_back(&task.inputs[i]);
            else
                value.is_read_plain = true;
        }
        // A write in place would leave the rounded values behind.
        for (const Operand& output : task.outputs) values.erase(output.address.storage);
        if (task.variant == nullptr) continue;
        const VariantTraits& traits = *task.variant->traits;
        if (!traits.rounded_columns && !traits.woven_columns) continue;
        // The first output that is no updated input.
        Operand& output = task.outputs[task.node.op->updated_inputs];
        if (output.type != f32 || list.storages[output.address.storage].kind != Storage::Kind::arena) continue;
        const auto columns = [&](const auto& of_call) { return of_call ? of_call(call_of(task, settings)) : 0; };
        values[output.address.storage] = {&output, columns(traits.rounded_columns), columns(traits.woven_columns)};
    }
    for (const Watch& watch : list.watches)
        if (const auto found = values.find(watch.operand.address.storage); found != values.end())
            found->second.is_read_plain = true;
    return values;
}

}  // namespace

void store_values_rounded(StepList& list, const PlannerSettings& settings) {
    for (const auto& [number, value] : roundables_of(list, settings)) {
        if (!value.form) continue;
        Storage& storage = list.storages[number];
        Rounding rounding = *value.form;
        rounding.plain_bytes = value.is_read_plain ? storage.bytes : 0;
        if (rounding.bytes() > shared_buffer_bytes(settings.device)) continue;
        storage.bytes = rounding.bytes();
        value.written->layout = Layout{.rounding = rounding};
        for (Operand* reader : value.rounding_readers) reader->layout = value.written->layout;
    }
}

}  // namespace quern::detail

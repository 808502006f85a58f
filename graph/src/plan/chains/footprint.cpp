#include "graph/src/plan/chains/footprint.hpp"

#include <algorithm>

namespace quern::detail {
namespace {

bool meet(std::span<const Storage> some, std::span<const Storage> others) {
    const auto overlap = [](const Storage& a, const Storage& b) {
        const bool has_parts = a.kind == Storage::Kind::arena || a.kind == Storage::Kind::counters;
        return a.kind == b.kind && a.owner == b.owner &&
               (!has_parts || (a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes));
    };
    return std::ranges::find_first_of(some, others, overlap) != some.end();
}

}  // namespace

Footprint::Footprint(const StepList& list, const Step& step, std::span<const std::string> ignored_arguments) {
    const Task& task = list.tasks[step.task];
    const auto holds = [](const std::vector<Operand>& operands, int storage) {
        return std::ranges::any_of(operands, [&](const Operand& x) { return x.address.storage == storage; });
    };
    for (const auto& [name, argument] : step.launch.arguments) {
        const auto* address = std::get_if<Address>(&argument);
        if (address == nullptr || std::ranges::count(ignored_arguments, name) != 0) continue;
        const Storage& storage = list.storages[address->storage];
        may_fault = may_fault || storage.kind == Storage::Kind::fault;
        if (storage.kind == Storage::Kind::weight || storage.kind == Storage::Kind::fault) continue;
        const bool only_reads = !storage.is_scratch && !holds(task.outputs, address->storage);
        (only_reads ? read : written).push_back(storage);
        writes_state = writes_state || (!only_reads && storage.kind == Storage::Kind::state);
    }
}

bool Footprint::must_precede(const Footprint& later) const {
    // A fault stops the writes to state after it. Those writes have no order among themselves.
    return meet(written, later.read) || meet(written, later.written) || meet(read, later.written) ||
           (may_fault && !writes_state && later.writes_state);
}

bool Footprint::writes_to(const Storage& storage) const { return meet(written, {&storage, 1}); }
bool Footprint::touches(const Storage& storage) const { return meet(read, {&storage, 1}) || writes_to(storage); }

}  // namespace quern::detail

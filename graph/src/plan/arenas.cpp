#include <algorithm>

#include "graph/src/plan/chains/lookahead.hpp"
#include "graph/src/plan/occupancy.hpp"
#include "graph/src/plan/phases.hpp"

namespace quern::detail {
namespace {

struct Tenant {
    Storage* storage = nullptr;
    Lifetime lifetime{};
};

/// The arena storages that some step uses, in the order of their first use. Lifetimes count tasks as they run.
std::vector<Tenant> tenants_of(StepList& list) {
    std::vector<Tenant> tenants;
    std::vector<int> entry(list.storages.size(), -1);
    for (int last_task = -1, now = -1; const auto& step : list.steps) {
        now += step.task != last_task ? 1 : 0;
        const auto use = [&](const Address& address) {
            if (list.storages[address.storage].kind != Storage::Kind::arena) return;
            if (entry[address.storage] < 0) {
                entry[address.storage] = static_cast<int>(tenants.size());
                tenants.push_back({&list.storages[address.storage], {now}});
            }
            tenants[entry[address.storage]].lifetime.last = now;
        };
        if (step.task != last_task) {
            for (const auto& operand : list.tasks[step.task].inputs) use(operand.address);
            for (const auto& operand : list.tasks[step.task].outputs) use(operand.address);
        }
        for (const auto& [name, argument] : step.launch.arguments)
            if (const auto* address = std::get_if<Address>(&argument)) use(*address);
        last_task = step.task;
    }
    return tenants;
}

}  // namespace

std::vector<std::int64_t> plan_arenas(StepList& list, std::int64_t limit, int lead) {
    std::vector<Tenant> tenants = tenants_of(list);
    for (auto& [storage, lifetime] : tenants)
        if (storage->bytes <= most_watched_bytes) lifetime.first = std::max(lifetime.first - lead, 0);
    // Small storages fill the gaps that large ones leave.
    std::ranges::stable_sort(tenants, std::greater{}, [](const Tenant& tenant) { return tenant.storage->bytes; });

    Occupancy occupancy(list.tasks.size(), limit);
    std::vector<std::int64_t> arena_bytes;
    for (const auto& [storage, lifetime] : tenants) {
        const auto [arena, offset] = occupancy.take(lifetime, storage->bytes);
        storage->owner = arena;
        storage->offset = offset;
        arena_bytes.resize(std::max<std::size_t>(arena_bytes.size(), arena + 1));
        arena_bytes[arena] = std::max(arena_bytes[arena], offset + storage->bytes);
    }
    return arena_bytes;
}

}  // namespace quern::detail

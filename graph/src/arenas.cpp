#include "graph/src/arenas.hpp"

#include <algorithm>

#include "runtime/src/context.hpp"
#include "runtime/src/shapes.hpp"

namespace quern::detail {
namespace {

struct Lifetime {
    int storage = 0, first = 0, last = 0;
    std::vector<std::size_t> overlapping{};
    bool placed = false;
};

/// In the order of their first use.
std::vector<Lifetime> lifetimes_of(const StepList& list) {
    std::vector<Lifetime> lifetimes;
    std::vector<int> entry(list.storages.size(), -1);
    for (const auto& step : list.steps) {
        const auto use = [&](const Address& address) {
            if (list.storages[address.storage].kind != Storage::Kind::arena) return;
            if (entry[address.storage] < 0) {
                entry[address.storage] = static_cast<int>(lifetimes.size());
                lifetimes.push_back({address.storage, step.task});
            }
            lifetimes[entry[address.storage]].last = step.task;
        };
        for (const auto& operand : list.tasks[step.task].inputs) use(operand.address);
        for (const auto& operand : list.tasks[step.task].outputs) use(operand.address);
        for (const auto& [name, argument] : step.launch.arguments)
            if (const auto* address = std::get_if<Address>(&argument)) use(*address);
    }
    for (std::size_t i = 0; i < lifetimes.size(); ++i)
        for (std::size_t j = i + 1; j < lifetimes.size() && lifetimes[j].first <= lifetimes[i].last; ++j) {
            lifetimes[i].overlapping.push_back(j);
            lifetimes[j].overlapping.push_back(i);
        }
    return lifetimes;
}

/// Takes the lowest gap that is wide enough. `taken` is sorted by arena and offset.
void fit(Storage& storage, const std::vector<const Storage*>& taken, std::int64_t limit) {
    for (auto other = taken.begin();; ++storage.owner) {
        storage.offset = 0;
        bool shared = false;
        for (; other != taken.end() && (*other)->owner == storage.owner; ++other, shared = true) {
            if (storage.offset + storage.bytes <= (*other)->offset) return;
            storage.offset = std::max(storage.offset, round_up((*other)->offset + (*other)->bytes, Region::alignment));
        }
        if (!shared || storage.offset + storage.bytes <= limit) return;
    }
}

}  // namespace

std::vector<std::int64_t> plan_arenas(StepList& list, std::int64_t limit) {
    auto lifetimes = lifetimes_of(list);
    // Small storages fill the gaps that large ones leave.
    std::vector<Lifetime*> largest_first;
    largest_first.reserve(lifetimes.size());
    for (auto& lifetime : lifetimes) largest_first.push_back(&lifetime);
    std::ranges::stable_sort(largest_first, std::greater{},
                             [&](const Lifetime* l) { return list.storages[l->storage].bytes; });

    std::vector<std::int64_t> arena_bytes;
    for (Lifetime* lifetime : largest_first) {
        std::vector<const Storage*> taken;
        for (const std::size_t other : lifetime->overlapping)
            if (lifetimes[other].placed) taken.push_back(&list.storages[lifetimes[other].storage]);
        std::ranges::sort(taken, {}, [](const Storage* storage) { return std::pair{storage->owner, storage->offset}; });
        Storage& storage = list.storages[lifetime->storage];
        fit(storage, taken, limit);
        lifetime->placed = true;
        arena_bytes.resize(std::max<std::size_t>(arena_bytes.size(), storage.owner + 1));
        arena_bytes[storage.owner] = std::max(arena_bytes[storage.owner], storage.offset + storage.bytes);
    }
    return arena_bytes;
}

}  // namespace quern::detail

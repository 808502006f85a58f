#include "graph/src/plan/occupancy.hpp"

#include <algorithm>
#include <iterator>
#include <limits>
#include <queue>

#include "runtime/src/device/context.hpp"
#include "runtime/src/formats/shapes.hpp"

namespace quern::detail {

std::vector<std::size_t> Occupancy::nodes_of(const Lifetime& lifetime) const {
    std::vector<std::size_t> nodes;
    for (std::size_t begin = tasks_ + lifetime.first, end = tasks_ + lifetime.last + 1; begin < end;
         begin /= 2, end /= 2) {
        if (begin % 2 == 1) nodes.push_back(begin++);
        if (end % 2 == 1) nodes.push_back(--end);
    }
    return nodes;
}

bool Occupancy::add(Ranges& ranges, ArenaPlace begin, ArenaPlace end) {
    auto first = ranges.upper_bound(begin);
    if (first != ranges.begin() && std::prev(first)->second >= begin) {
        if ((--first)->second >= end) return false;
        begin = first->first;
    }
    const auto after = ranges.upper_bound(end);
    if (first != after) end = std::max(end, std::prev(after)->second);
    ranges.emplace_hint(ranges.erase(first, after), begin, end);
    return true;
}

ArenaPlace Occupancy::lowest_gap(const std::vector<const Ranges*>& taken, std::int64_t bytes) const {
    // This bounds the work for each piece. The walk is downwards, since the gaps that were left last are at the top.
    constexpr int most_ranges = 512;
    struct Next {
        ArenaPlace begin, end;
        const Ranges* ranges;
        bool operator<(const Next& other) const { return end < other.end; }
    };
    std::priority_queue<Next> highest;
    // All that is taken from here up has been seen.
    ArenaPlace ceiling{std::numeric_limits<int>::max()}, lowest;
    const auto look_below_ceiling = [&](const Ranges* ranges) {
        if (auto range = ranges->lower_bound(ceiling); range != ranges->begin()) {
            --range;
            highest.push({range->first, range->second, ranges});
        }
    };
    const auto try_from = [&](ArenaPlace floor) {
        if (floor.offset != 0 && floor.offset + bytes > limit_) floor = {floor.arena + 1};
        if (floor + bytes <= ceiling) lowest = floor;
    };
    std::ranges::for_each(taken, look_below_ceiling);
    for (int seen = 0; !highest.empty(); ++seen) {
        if (seen == most_ranges) return lowest;
        const Next next = highest.top();
        highest.pop();
        try_from(next.end);
        ceiling = std::min(ceiling, next.begin);
        look_below_ceiling(next.ranges);
    }
    try_from({});
    return lowest;
}

ArenaPlace Occupancy::take(const Lifetime& lifetime, std::int64_t bytes) {
    if (bytes == 0) return {};
    const std::vector<std::size_t> own = nodes_of(lifetime);
    const std::size_t leaf = tasks_ + lifetime.first;
    std::vector<const Ranges*> taken;
    for (std::size_t node = leaf; node > 0; node /= 2) taken.push_back(&nodes_[node].throughout);
    for (const std::size_t node : own) taken.push_back(&nodes_[node].starting);

    const ArenaPlace begin = lowest_gap(taken, bytes), end = begin + round_up(bytes, Region::alignment);
    for (const std::size_t node : own) add(nodes_[node].throughout, begin, end);
    for (std::size_t node = leaf; node > 0 && add(nodes_[node].starting, begin, end);) node /= 2;
    return begin;
}

}  // namespace quern::detail

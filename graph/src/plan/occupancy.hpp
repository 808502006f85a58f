#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <vector>

namespace quern::detail {

/// A byte of one of a plan's arenas. They are ordered as if they lay one after the other.
struct ArenaPlace {
    int arena = 0;
    std::int64_t offset = 0;

    ArenaPlace operator+(std::int64_t bytes) const { return {arena, offset + bytes}; }
    auto operator<=>(const ArenaPlace&) const = default;
};

/// The first and the last task that use a piece of memory.
struct Lifetime {
    int first = 0, last = 0;
};

/// Which bytes of the arenas are taken during which tasks.
///
/// It is a segment tree over the tasks, whose nodes hold merged ranges of bytes. Two lifetimes meet if either starts
/// within the other, so all that meet one lie in a few nodes, however many they are.
class Occupancy {
public:
    /// An arena passes `limit` only for a single piece that does.
    Occupancy(std::size_t tasks, std::int64_t limit) : tasks_(tasks), limit_(limit), nodes_(2 * tasks) {}

    /// Takes the lowest gap that is wide enough and free for the whole lifetime. Where there are hundreds of gaps, it
    /// looks only at the highest.
    ArenaPlace take(const Lifetime& lifetime, std::int64_t bytes);

private:
    /// From where each begins to where it ends. No two touch.
    using Ranges = std::map<ArenaPlace, ArenaPlace>;
    struct TreeNode {
        /// What is taken for all of the node's tasks, and what is taken from one of them on.
        Ranges throughout, starting;
    };

    /// The fewest nodes that together have the lifetime's tasks.
    std::vector<std::size_t> nodes_of(const Lifetime& lifetime) const;
    ArenaPlace lowest_gap(const std::vector<const Ranges*>& taken, std::int64_t bytes) const;
    /// False if they held all of it already.
    static bool add(Ranges& ranges, ArenaPlace begin, ArenaPlace end);

    std::size_t tasks_;
    std::int64_t limit_;
    /// Node n has the children 2n and 2n + 1, and task t is node `tasks_` + t.
    std::vector<TreeNode> nodes_;
};

}  // namespace quern::detail

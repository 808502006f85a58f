#include "graph/src/distributed/placement.hpp"

#include <algorithm>
#include <numeric>

#include "ops/src/core/definition.hpp"

namespace quern::detail {
namespace {

std::map<std::size_t, int> pinned_nodes(const Flow& flow, const Pins& pins) {
    std::map<std::size_t, int> nodes;
    for (const auto& [value, site] : pins) {
        const auto node = flow.producer(value);
        if (!node) continue;
        if (const int first = nodes.try_emplace(*node, site).first->second; first != site)
            reject(flow.graph().nodes[*node].where, flow.graph().nodes[*node].label,
                   "it is placed on both device {} and {}", first, site);
    }
    return nodes;
}

/// States that meet in an op must share a site. Each such group is known by one of its members.
class StateGroups {
public:
    explicit StateGroups(const Flow& flow) : flow_(flow), parents_(flow.graph().values.size()) {
        std::iota(parents_.begin(), parents_.end(), 0);
        for (std::size_t node = 0; node < flow.size(); ++node)
            if (const auto group = of_node(node))
                for (const int resident : flow.residents_of(node))
                    if (flow.graph().values[resident].state) parents_[of_state(resident)] = *group;
    }

    /// Halves the way for the next call.
    int of_state(int state) {
        while (parents_[state] != state) state = parents_[state] = parents_[parents_[state]];
        return state;
    }

    std::optional<int> of_node(std::size_t node) {
        for (const int resident : flow_.residents_of(node))
            if (flow_.graph().values[resident].state) return of_state(resident);
        return {};
    }

private:
    const Flow& flow_;
    std::vector<int> parents_;
};

}  // namespace

std::optional<Assignment> follow_pins(const Flow& flow, const Pins& pins) {
    Assignment sites;
    for (const auto& [node, site] : pinned_nodes(flow, pins)) sites.resize(node + 1, site);
    if (sites.empty()) return {};
    sites.resize(flow.size(), int{sites.back()});
    return sites;
}

void keep_states_together(const Flow& flow, const Pins& pins, Assignment& sites) {
    StateGroups groups(flow);
    std::map<int, int> homes;
    const auto pin = [&](int group, int site) {
        if (const int home = homes.try_emplace(group, site).first->second; home != site)
            fail<GraphError>(
                "compile: the state {} is wanted on both device {} and {}, but its ops, and other states that they "
                "use, must all be on one",
                flow.graph().values[group].type, home, site);
    };
    for (const auto& [value, site] : pins)
        if (flow.graph().values[value].state) pin(groups.of_state(value), site);
    for (const auto& [node, site] : pinned_nodes(flow, pins))
        if (const auto group = groups.of_node(node)) pin(*group, site);
    for (std::size_t node = 0; node < flow.size(); ++node)
        if (const auto group = groups.of_node(node)) sites[node] = homes.try_emplace(*group, sites[node]).first->second;
}

}  // namespace quern::detail

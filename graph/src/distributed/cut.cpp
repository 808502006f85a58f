#include "graph/src/distributed/cut.hpp"

#include <algorithm>
#include <deque>
#include <numeric>

// Gap g lies before node g, so a flow of n nodes has the gaps 0 to n. A site's load is its bytes over its share.
namespace quern::detail {
namespace {

/// How much above the lowest possible load a site may go, so that fewer bytes cross.
constexpr double cut_slack = 1.1;

/// The bytes that would cross at each gap. A state that is used on both sides counts too, since it would drag ops
/// back to its site.
std::vector<std::int64_t> crossing_bytes(const Flow& flow) {
    std::map<int, std::pair<std::size_t, std::size_t>> spans;
    for (std::size_t node = 0; node < flow.size(); ++node) {
        for (const int input : flow.graph().nodes[node].inputs)
            if (const auto producer = flow.producer(input); producer && !flow.is_resident(input))
                spans[input] = {*producer, node};
        for (const int resident : flow.residents_of(node))
            if (flow.graph().values[resident].state)
                spans.try_emplace(resident, node, node).first->second.second = node;
    }
    std::vector<std::int64_t> bytes(flow.size() + 1);
    for (const auto& [value, span] : spans) {
        bytes[span.first + 1] += flow.max_bytes(value);
        bytes[span.second + 1] -= flow.max_bytes(value);
    }
    std::partial_sum(bytes.begin(), bytes.end(), bytes.begin());
    return bytes;
}

class Cutter {
public:
    Cutter(const Flow& flow, const std::vector<Allowance>& allowances)
        : flow_(flow), allowances_(allowances), bytes_(flow.graph().values.size()) {
        for (const int resident : flow.residents()) bytes_[resident] = flow.max_bytes(resident);
    }

    /// The lowest load at which the sites hold every node, if there is one.
    std::optional<double> lowest_load() const {
        const auto all_bytes = static_cast<double>(std::accumulate(bytes_.begin(), bytes_.end(), std::int64_t{1}));
        double low = 0, high = 2 * all_bytes / std::ranges::min(allowances_, {}, &Allowance::share).share;
        if (filled(high).back() < flow_.size()) return {};
        constexpr int halvings = 64;
        for (int i = 0; i < halvings; ++i) {
            const double middle = (low + high) / 2;
            (filled(middle).back() < flow_.size() ? low : high) = middle;
        }
        return high;
    }

    /// The gap at which each site ends.
    std::vector<std::size_t> cheapest(double load) const {
        // The bytes that cross, and then the distance from the most even cut.
        using Cost = std::pair<std::int64_t, std::int64_t>;
        constexpr Cost impossible{std::numeric_limits<std::int64_t>::max() / 2, 0};
        const std::vector<std::size_t> even = filled(load);
        const std::vector<std::int64_t> crossing = crossing_bytes(flow_);

        // From the last site back: the cost of all that follows a gap, and where a site that starts there should end.
        std::vector<Cost> costs(flow_.size(), impossible);
        costs.emplace_back();
        std::vector<std::vector<std::size_t>> best_ends(allowances_.size());
        for (std::size_t site = allowances_.size(); site-- > 0;) {
            for (std::int64_t gap = 0; gap < std::ssize(costs); ++gap) {
                costs[gap].first += crossing[gap];
                costs[gap].second += std::abs(gap - static_cast<std::int64_t>(even[site]));
            }
            best_ends[site] = reach(site, load * cut_slack);
            // The ends within reach that no later one undercuts. The cheapest is the first.
            std::deque<std::size_t> candidates;
            for (std::size_t gap = 0, next = 0; gap < costs.size(); ++gap) {
                std::size_t& end = best_ends[site][gap];
                if (!candidates.empty() && candidates.front() < gap) candidates.pop_front();
                for (; next <= end; candidates.push_back(next++))
                    while (!candidates.empty() && costs[next] < costs[candidates.back()]) candidates.pop_back();
                end = candidates.front();
                costs[gap] = costs[end];
            }
        }
        std::vector<std::size_t> ends;
        ends.reserve(best_ends.size());
        for (const auto& choices : best_ends) ends.push_back(choices[ends.empty() ? 0 : ends.back()]);
        return ends;
    }

private:
    /// For each gap, the last one up to which a site that starts there could go.
    std::vector<std::size_t> reach(std::size_t site, double load) const {
        const double limit =
            std::min(load * allowances_[site].share, static_cast<double>(allowances_[site].most_bytes));
        std::vector<std::size_t> ends(flow_.size() + 1, flow_.size());
        std::vector<int> users(bytes_.size());
        std::int64_t held = 0;
        for (std::size_t first = 0, node = 0; node < flow_.size(); ++node) {
            for (const int resident : flow_.residents_of(node))
                if (users[resident]++ == 0) held += bytes_[resident];
            for (; first <= node && static_cast<double>(held) > limit; ends[first++] = node)
                for (const int resident : flow_.residents_of(first))
                    if (--users[resident] == 0) held -= bytes_[resident];
        }
        return ends;
    }

    /// The gap at which each site ends if it takes all that it can.
    std::vector<std::size_t> filled(double load) const {
        std::vector<std::size_t> ends;
        ends.reserve(allowances_.size());
        for (std::size_t site = 0; site < allowances_.size(); ++site)
            ends.push_back(reach(site, load)[ends.empty() ? 0 : ends.back()]);
        return ends;
    }

    const Flow& flow_;
    const std::vector<Allowance>& allowances_;
    /// Of each resident value.
    std::vector<std::int64_t> bytes_;
};

}  // namespace

Assignment cut_by_memory(const Flow& flow, std::vector<Allowance> allowances) {
    const Cutter cutter(flow, allowances);
    if (!cutter.lowest_load())
        for (auto& [site, share, most_bytes] : allowances) {
            share = static_cast<double>(std::max<std::int64_t>(most_bytes, 1));
            most_bytes = std::numeric_limits<std::int64_t>::max();
        }
    Assignment sites;
    const std::vector<std::size_t> ends = cutter.cheapest(cutter.lowest_load().value());
    for (std::size_t i = 0; i < ends.size(); ++i) sites.resize(ends[i], allowances[i].site);
    return sites;
}

}  // namespace quern::detail

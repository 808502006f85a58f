#include "graph/src/plan/chains/lookahead.hpp"

#include <algorithm>
#include <deque>
#include <utility>

#include "graph/src/plan/chains/footprint.hpp"
#include "ops/src/core/dispatch.hpp"
#include "runtime/src/formats/shapes.hpp"

namespace quern::detail {
namespace {

using Stretch = Lookahead::Stretch;
/// Kernels blank and prefetch whole vectors.
constexpr std::int64_t stretch_granule = 16;

/// For each storage, the step that writes all of it and stores each word once, or -1.
std::vector<int> sole_writers(const StepList& list) {
    std::vector<int> writers(list.storages.size(), -1), counts(list.storages.size());
    for (int number = 0; number < std::ssize(list.steps); ++number) {
        const Step& step = list.steps[number];
        for (const Operand& y : list.tasks[step.task].outputs) {
            const int storage = y.address.storage;
            writers[storage] = ++counts[storage] == 1 && step.launch.traits->stores_once ? number : -1;
        }
    }
    return writers;
}

/// Decides which links of a chain watch, and which blank for them.
class WatchPlanner {
public:
    WatchPlanner(const StepList& list, Chain& chain, const std::vector<int>& writers)
        : list_(list), chain_(chain), writers_(writers), rounds_(chain.places.back().round + 1) {
        for (std::size_t link = 0; link < chain.places.size(); ++link) {
            rounds_[chain.places[link].round].push_back(link);
            footprints_.emplace_back(list, step_of(link));
        }
    }

    void try_watching(std::size_t link) {
        const std::int64_t round = chain_.places[link].round;
        const Launch& launch = step_of(link).launch;
        const std::vector<std::string>& watched = launch.traits->watched;
        if (watched.empty() || round < blanking_rounds) return;
        const Footprint others(list_, step_of(link), watched);
        // A write to state must see the faults of its inputs' makers, also of those that write to state themselves.
        const auto must_end_first = [&](const Footprint& earlier) {
            return earlier.must_precede(others) || (earlier.may_fault && others.writes_state);
        };
        if (is_true_in(round - 1, must_end_first)) return;

        std::vector<int> wanted;
        for (const std::string& name : watched) {
            const int storage = std::get<Address>(launch.arguments.at(name)).storage;
            if (!is_written_in(round - 1, storage) || is_blanked_[storage]) continue;
            if (!can_blank(round, storage)) return;
            if (std::ranges::count(wanted, storage) == 0) wanted.push_back(storage);
        }
        std::vector<Stretch>& blanks = chain_.lookaheads[rounds_[round - blanking_rounds].front()].blanks;
        if (blanks.size() + wanted.size() > Lookahead::most_blanks) return;
        for (const int storage : wanted) {
            blanks.push_back({storage, 0, round_up(list_.storages[storage].bytes, stretch_granule)});
            is_blanked_[storage] = true;
        }
        chain_.lookaheads[link].watches = true;
    }

private:
    /// The writer of a watched input may watch too, and so rely only on the second round before its own.
    static constexpr std::int64_t blanking_rounds = 3;

    const Step& step_of(std::size_t link) const { return list_.steps[chain_.first_step + link]; }

    bool is_true_in(std::int64_t round, const auto& holds) const {
        return std::ranges::any_of(rounds_[round], [&](std::size_t link) { return holds(footprints_[link]); });
    }

    bool is_written_in(std::int64_t round, int storage) const {
        return is_true_in(round, [&](const Footprint& one) { return one.writes_to(list_.storages[storage]); });
    }

    /// For a watcher in that round. Nothing else may use the memory from when it is blanked until it is written.
    bool can_blank(std::int64_t round, int number) const {
        const Storage& storage = list_.storages[number];
        const auto is_writer = [&](std::size_t link) {
            return std::cmp_equal(chain_.first_step + link, writers_[number]);
        };
        const auto touches = [&](const Footprint& one) { return one.touches(storage); };
        return storage.kind == Storage::Kind::arena && storage.bytes <= most_watched_bytes &&
               std::ranges::any_of(rounds_[round - 1], is_writer) && !is_true_in(round - 2, touches) &&
               !is_true_in(round - blanking_rounds, touches);
    }

    const StepList& list_;
    Chain& chain_;
    const std::vector<int>& writers_;
    /// The links of each.
    std::vector<std::vector<std::size_t>> rounds_;
    std::vector<Footprint> footprints_;
    std::map<int, bool> is_blanked_;
};

/// A weight that a link streams, or what has not been prefetched of it.
struct Streamed {
    std::size_t link = 0;
    Stretch rest;
};

std::deque<Streamed> streamed_weights(const StepList& list, const Chain& chain) {
    std::deque<Streamed> weights;
    for (std::size_t link = 0; link < chain.places.size(); ++link) {
        const Step& step = list.steps[chain.first_step + link];
        if (!step.launch.traits->streams_weights) continue;
        for (const Operand& w : list.tasks[step.task].inputs) {
            const Storage& storage = list.storages[w.address.storage];
            if (storage.kind != Storage::Kind::weight || w.address.offset != 0 || !is_dense(w)) continue;
            const std::int64_t bytes =
                w.layout->is_tiled() ? Tiling(w.type, w.shape.back().value(), *w.layout).bytes(rows_of(w.shape).value())
                                     : bytes_of(w.type, count_of(w.shape).min());
            if (bytes >= stretch_granule)
                weights.push_back({link, {w.address.storage, 0, bytes / stretch_granule * stretch_granule}});
        }
    }
    return weights;
}

/// Deals the weights out in the order of their use. The doses were fitted on an H200.
void plan_prefetches(const StepList& list, Chain& chain, std::int64_t units) {
    // A link of fewer bytes has asked for them all before its x is there.
    const std::int64_t most_bytes_at_once = units * (128 << 10);
    // About a microsecond of its memory's time. More only delays the next link's x.
    const std::int64_t dose = units * (32 << 10);
    // Weights that are fetched further ahead might be gone again when they are wanted.
    constexpr std::int64_t most_rounds_ahead = 2;

    std::deque<Streamed> weights = streamed_weights(list, chain);
    std::vector<std::int64_t> link_bytes(chain.places.size());
    for (const Streamed& weight : weights) link_bytes[weight.link] += weight.rest.bytes;
    for (std::size_t link = 0; link < chain.places.size(); ++link) {
        const std::int64_t round = chain.places[link].round;
        const auto round_of = [&](const Streamed& weight) { return chain.places[weight.link].round; };
        // The first link prefetches for a round that streams, and the idle groups for any other.
        const bool streams = link_bytes[link] > 0;
        if (streams ? link > 0 && !ends_round(chain, link - 1) : !ends_round(chain, link)) continue;
        // Idle groups go on to ask for the next round's weights. A long link has asked for its gain, but for little
        // else.
        const auto is_asked_for = [&](const Streamed& weight) {
            if (weight.link == link && link_bytes[link] > most_bytes_at_once) return weight.rest.bytes < units * 1024;
            return round_of(weight) <= round + (streams ? 0 : 1);
        };
        while (!weights.empty() && is_asked_for(weights.front())) weights.pop_front();

        std::vector<Stretch>& prefetches = chain.lookaheads[link].prefetches;
        for (std::int64_t left = dose; left > 0 && prefetches.size() < Lookahead::most_prefetches;) {
            if (weights.empty() || round_of(weights.front()) > round + most_rounds_ahead) break;
            Stretch& rest = weights.front().rest;
            const std::int64_t bytes = std::min(rest.bytes, left);
            prefetches.push_back({rest.storage, rest.offset, bytes});
            left -= bytes, rest.offset += bytes, rest.bytes -= bytes;
            if (rest.bytes == 0) weights.pop_front();
        }
    }
}

}  // namespace

bool ends_round(const Chain& chain, std::size_t link) {
    return link + 1 == chain.places.size() || chain.places[link + 1].round != chain.places[link].round;
}

bool repays_lookahead(const StepList& list) {
    const auto watches = [](const Step& step) { return !step.launch.traits->watched.empty(); };
    return 4 * std::ranges::count_if(list.steps, watches) >= std::ssize(list.steps);
}

void plan_lookaheads(StepList& list, const Capabilities& device) {
    const std::vector<int> writers = sole_writers(list);
    for (Chain& chain : list.chains) {
        chain.lookaheads.resize(chain.places.size());
        plan_prefetches(list, chain, device.compute_units);
        // Rounds that do not wait for each other give no order to rely on.
        const auto waits = [](const Chain::Place& place) { return place.groups_before != 0; };
        if (std::ranges::none_of(chain.places, waits)) continue;
        WatchPlanner watches(list, chain, writers);
        for (std::size_t link = 0; link < chain.places.size(); ++link) watches.try_watching(link);
    }
}

}  // namespace quern::detail

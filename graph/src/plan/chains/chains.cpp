#include <algorithm>
#include <set>

#include "graph/src/plan/chains/footprint.hpp"
#include "graph/src/plan/chains/lookahead.hpp"
#include "graph/src/plan/pace.hpp"
#include "graph/src/plan/phases.hpp"
#include "graph/src/plan/stalls.hpp"
#include "ops/src/codegen/program_text.hpp"
#include "runtime/src/formats/shapes.hpp"

namespace quern::detail {
namespace {

/// More take too long to compile.
constexpr std::size_t most_kinds = 24;
/// Weights share a few buffers, but which is not known until they are placed. The counters and the fault record
/// take two more.
constexpr std::size_t spare_buffers = 10;

/// A chain, and what it has so far.
struct Draft {
    Chain chain;
    std::vector<std::string> kind_keys{};
    std::set<std::pair<Storage::Kind, int>> owners{};
    /// An overlapping link may read the state that it writes before it waits, so no earlier one may have touched that
    /// state.
    bool repeats_state = false;
    /// Whether its links must not stall. They then never wait, so none may need another. These are all of them.
    bool is_waitless = false, needs_wait = false;
    std::vector<Footprint> footprints{};
    double seconds = 0;

    /// The links of the last round, and their groups.
    std::vector<Footprint> round{};
    Size round_groups{};

    /// A link joins the last round if it need not wait for any of it, and there are compute units to spare.
    Chain::Place place_in_round(const StepList& list, const Step& step, const Capabilities& device) {
        const Footprint footprint(list, step);
        const auto precedes = [&](const Footprint& earlier) { return earlier.must_precede(footprint); };
        Chain::Place place = round.empty() ? Chain::Place{} : chain.places.back();
        const bool has_room =
            chain.shape.chaining.overlaps_links && (round_groups + step.launch.groups).max() <= device.compute_units;
        if (!round.empty() && (!has_room || std::ranges::any_of(round, precedes))) {
            place = {.round = place.round + 1, .groups_before = is_waitless ? 0 : round_groups};
            round.clear(), round_groups = 0;
        }
        if (is_waitless) {
            needs_wait = needs_wait || std::ranges::any_of(footprints, precedes);
            footprints.push_back(footprint);
        }
        place.first_group = round_groups;
        round.push_back(footprint), round_groups = round_groups + step.launch.groups;
        return place;
    }

    void add(const StepList& list, const Step& step, const Capabilities& device) {
        const Launch& launch = step.launch;
        const auto earlier_owners = owners;
        seconds += seconds_among_others(list.pace, step);
        const auto note = [&](const Size& size) {
            if (!size.is_constant() && std::ranges::count(chain.sizes, size) == 0) chain.sizes.push_back(size);
        };
        const Chain::Place& place = chain.places.emplace_back(place_in_round(list, step, device));
        for (const Size& size : {launch.groups, place.first_group, place.groups_before}) note(size);
        for (const auto& [name, argument] : launch.arguments) {
            if (const auto* size = std::get_if<Size>(&argument)) note(*size);
            const auto* address = std::get_if<Address>(&argument);
            if (address == nullptr) continue;
            note(address->offset);
            const Storage& storage = list.storages[address->storage];
            if (storage.kind != Storage::Kind::weight) owners.emplace(storage.kind, storage.owner);
        }
        for (const Storage& storage : round.back().written)
            if (storage.kind == Storage::Kind::state && earlier_owners.contains({storage.kind, storage.owner}))
                repeats_state = true;
        ChainShape& shape = chain.shape;
        const std::string key = program_key(launch);
        chain.kinds.push_back(std::ranges::find(kind_keys, key) - kind_keys.begin());
        if (chain.kinds.back() == std::ssize(kind_keys)) kind_keys.push_back(key), shape.kinds.push_back(launch);
        shape.links = chain.kinds.size();
        const std::size_t end_words = shape.chaining.looks_ahead ? ChainShape::lookahead_words : 0;
        shape.record_words =
            std::max(shape.record_words, ChainShape::header_words + launch.arguments.size() + end_words);
        shape.buffers = owners.size() + spare_buffers;
        shape.sizes = chain.sizes.size();
        shape.scratch_bytes = std::max(shape.scratch_bytes, launch.local_bytes);
    }

    bool fits(const Capabilities& device, const Pace& pace) const {
        if (needs_wait || seconds > pace.launch_seconds) return false;
        const auto argument_bytes = 8 * static_cast<std::int64_t>(2 + chain.shape.buffers + chain.shape.sizes);
        if (kind_keys.size() > most_kinds || argument_bytes > device.max_argument_bytes) return false;
        const Chaining& chaining = chain.shape.chaining;
        return !(repeats_state && chaining.overlaps_links) && chain.shape.local_bytes() <= chaining.local_bytes;
    }
};

enum class LinkWaits : bool { usual, none };

/// The longest chain of the steps from `first` up to `end`.
Chain chain_from(const StepList& list, std::size_t first, std::size_t end, const Capabilities& device,
                 const Chaining& chaining, LinkWaits waits = LinkWaits::usual) {
    Draft draft{.chain = {first, {chaining}}, .is_waitless = waits == LinkWaits::none};
    for (std::size_t step = first; step < end && can_be_link(list.steps[step], chaining); ++step) {
        draft.add(list, list.steps[step], device);
        if (!draft.fits(device, list.pace)) return chain_from(list, first, step, device, chaining, waits);
    }
    return std::move(draft.chain);
}

/// As `chain_from`, but no step from `stalls_end` on may meet a stall. Such steps can be links that never wait. If they
/// need each other, their chain calls a roll, for which the host must wait, so only a long one is worth it.
Chain safe_chain_from(const StepList& list, std::size_t first, std::size_t stalls_end, const Capabilities& device,
                      const Chaining& chaining) {
    constexpr std::size_t least_links_for_roll = 16;
    Chain whole = chain_from(list, first, list.steps.size(), device, chaining);
    const std::size_t end = first + whole.shape.links, border = std::max(first, stalls_end);
    if (end <= border) return whole;
    Chain waitless = chain_from(list, border, end, device, chaining, LinkWaits::none);
    if (end - border - waitless.shape.links >= least_links_for_roll) {
        whole.shape.calls_roll = true;
        return whole;
    }
    return first == border ? waitless : chain_from(list, first, border, device, chaining);
}

}  // namespace

void settle_fillers(StepList& list, const Chaining& chaining) {
    constexpr std::ptrdiff_t least_other_links = 12;
    const auto is_link = [&](const Step& step) { return can_be_link(step, chaining); };
    const auto is_filler = [](const Step& step) { return step.launch.traits->is_filler; };
    for (auto end = list.steps.begin(); end != list.steps.end();) {
        const auto first = std::find_if(end, list.steps.end(), is_link);
        end = std::find_if_not(first, list.steps.end(), is_link);
        const std::ptrdiff_t fillers = std::count_if(first, end, is_filler), others = end - first - fillers;
        if (others >= std::max(fillers, least_other_links)) continue;
        for (Step& step : std::span(first, end))
            if (is_filler(step)) step.launch.traits.to_change().chainable = false;
    }
}

void form_chains(StepList& list, const Capabilities& device, const Chaining& chaining) {
    const auto is_barred = [&](const Step& step) { return chaining.may_stall && step.must_not_stall; };
    const std::size_t stalls_end = std::ranges::find_if(list.steps, is_barred) - list.steps.begin();
    for (std::size_t first = 0; first < list.steps.size();) {
        Chain chain = safe_chain_from(list, first, stalls_end, device, chaining);
        first += std::max<std::size_t>(chain.shape.links, 1);
        if (chain.shape.links >= chaining.least_links) list.chains.push_back(std::move(chain));
    }
    if (chaining.looks_ahead) plan_lookaheads(list, device);
}

void place_chain_counters(Blueprint& blueprint) {
    for (StepList& list : blueprint.lists)
        for (Chain& chain : list.chains) {
            chain.counters = {Storage::Kind::counters, 0, blueprint.counter_bytes};
            blueprint.counter_bytes += round_up(4 * (std::ssize(chain.kinds) + (chain.shape.calls_roll ? 2 : 1)), 256);
        }
}

}  // namespace quern::detail

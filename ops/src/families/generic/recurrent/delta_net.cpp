// The gated delta rule for any device. See kernels/generic/recurrent/delta.cl.
#include <algorithm>

#include "ops/src/families/generic/family.hpp"
#include "ops/src/families/generic/recurrent/operands.hpp"

namespace quern::detail {
namespace {

/// How delta_step.cl divides a head's state among a group.
struct DeltaStepShares {
    DeltaStepShares(const DeltaNet& net, std::int64_t items)
        : vectors(net.value_width / net.lanes),
          slots(std::min(items, power_of_two_for(vectors))),
          sharing(items / slots),
          held(ceil_div(net.key_width, sharing) * ceil_div(vectors, slots)),
          local_bytes(4 * ((2 * sharing + 2) * net.value_width + 3 * sharing + vectors) + 64) {}

    std::int64_t vectors, slots, sharing, held, local_bytes;
};

std::string delta_step_declines(const Call& call) {
    const DeltaNet net(call);
    if (net.tokens != 1) return "takes one token";
    const bool fits = DeltaStepShares(net, group_size_for(call.device, 256)).local_bytes <= local_room(call.device);
    return fits ? "" : "needs a few rows of the state to fit in local memory";
}

std::vector<Launch> dispatch_delta_step(const Call& call, Workspace& workspace) {
    constexpr std::int64_t most_held_vectors = 16;
    const DeltaNet net(call);
    const std::int64_t link_items = policy_of(workspace).link_items;
    const bool is_link = link_items > 0 && link_items <= call.device.max_group_size &&
                         DeltaStepShares(net, link_items).local_bytes <= local_room(call.device);
    const std::int64_t items = is_link ? link_items : group_size_for(call.device, 256);
    const DeltaStepShares shares(net, items);
    Launch launch =
        net.with_operands({"generic/recurrent/delta_step.cl", "delta_step", net.matrices(), items, shares.local_bytes});
    launch.traits.to_change().chainable = is_link;
    launch.define("SLOTS", shares.slots).define("HOLDS", shares.held <= most_held_vectors);
    if (net.gated) {
        pass_tensor(launch, "gain", *net.in.gain);
        pass_tensor(launch.pass_float("output_eps", net.output_eps), "z", *net.in.z);
    }
    if (!net.in_table) return {launch};
    return launches_on_table(launch, call, workspace, *net.in.from, *net.in.to);
}

/// The tokens of a chunk, and the vectors of a strip of the state's columns: the most that local memory holds.
struct DeltaChunks {
    explicit DeltaChunks(const DeltaNet& net) : rows(round_up(net.key_width, 4)), lanes(net.lanes) {
        strip = std::min<std::int64_t>(8, power_of_two_for(net.value_width / lanes));
        // Under 48 KiB, several groups share a compute unit and hide each other's waits.
        const std::int64_t room = std::min<std::int64_t>(local_room(net.call.device), 47 << 10);
        while (local_bytes() > room && strip * tokens > 1) (strip * 4 > tokens ? strip : tokens) /= 2;
    }

    std::int64_t mixture_bytes() const { return 8 * (tokens * tokens + tokens + 1); }
    std::int64_t keys_bytes() const { return 8 * tokens * (rows + 4); }
    std::int64_t mixing_bytes() const { return keys_bytes() + 8 * tokens * tokens + 16 * tokens + 64; }
    std::int64_t scan_bytes() const {
        return keys_bytes() + mixture_bytes() + 4 * lanes * strip * (rows + 3 * tokens) + 64;
    }
    std::int64_t local_bytes() const { return std::max(mixing_bytes(), scan_bytes()); }

    std::int64_t rows, lanes, tokens = 16, strip = 1;
};

std::string delta_chunks_declines(const Call& call) {
    const bool fits = DeltaChunks(DeltaNet(call)).local_bytes() <= local_room(call.device);
    return fits ? "" : "needs a column of the state to fit in local memory";
}

std::vector<Launch> dispatch_delta_chunks(const Call& call, Workspace& workspace) {
    const DeltaNet net(call);
    const DeltaChunks chunk(net);
    const Size chunks = net.matrices() * ceil_div(net.tokens, chunk.tokens);
    const Address mixtures = workspace.scratch(std::max<std::int64_t>(chunks.max(), 1) * chunk.mixture_bytes());
    const auto finished = [&](const Launch& start) {
        Launch launch = net.with_operands(start);
        launch.define("KEY_LANES", has_aligned_rows(*net.in.k, 4) && has_aligned_rows(*net.in.q, 4) ? 4 : 1);
        return launch.define("CHUNK", chunk.tokens).pass("mixtures", mixtures);
    };
    const Size strips = net.matrices() * ceil_div(net.value_width, chunk.strip * net.lanes);
    Launch scan = finished({"generic/recurrent/delta_scan.cl", "delta_scan", strips,
                            group_size_for(call.device, chunk.tokens * chunk.strip), chunk.scan_bytes()});
    const std::int64_t states = chunk.rows * chunk.strip * net.lanes;
    scan.traits.to_change().long_loop = {.turns = ceil_div(net.tokens, chunk.tokens),
                                         .turn_operations = static_cast<double>(8 * chunk.tokens * states),
                                         .turn_bytes = static_cast<double>(chunk.keys_bytes()),
                                         .turn_waits = 4,
                                         .carried_bytes = 4 * states * std::max<std::int64_t>(strips.max(), 1)};
    return {finished({"generic/recurrent/delta_mix.cl", "delta_mix", chunks,
                      group_size_for(call.device, chunk.tokens * chunk.tokens / 2), chunk.mixing_bytes()}),
            scan.define("STRIP", chunk.strip)};
}

}  // namespace

void add_generic_delta_net(OpRegistry& registry) {
    add_variants(registry, {"gated_delta_net", "delta_net_step"},
                 {{Family::generic, "delta_step", dispatch_delta_step, delta_step_declines}});
    add_variants(registry, {"gated_delta_net"},
                 {{Family::generic, "delta_chunks", dispatch_delta_chunks, delta_chunks_declines}});
}

}  // namespace quern::detail

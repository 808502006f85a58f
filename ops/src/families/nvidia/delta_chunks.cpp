// The gated delta rule for many tokens, on tensor cores. See kernels/nvidia/delta/.
#include <algorithm>
#include <array>

#include "ops/src/families/generic/recurrent/operands.hpp"
#include "ops/src/families/nvidia/family.hpp"

namespace quern::detail {
namespace {

constexpr std::int64_t delta_chunk_tokens = 16, delta_warp_rows = 32, delta_strip_columns = 16, most_delta_warps = 8;

std::string mma_chunks_declines(const Call& call) {
    if (auto reason = nvidia::needs_capability(call.device, 80); !reason.empty()) return reason;
    const DeltaNet net(call);
    if (net.tokens.max() <= 1) return "is for several tokens";
    if (net.key_width % delta_warp_rows != 0 || net.key_width > most_delta_warps * delta_warp_rows ||
        net.value_width % delta_strip_columns != 0)
        return "needs keys in multiples of 32 up to 256, and values in multiples of 16";
    const auto is_aligned = [](const Operand* x) { return has_aligned_rows(*x, 4); };
    const std::array rows{net.in.k, net.in.q, net.in.v, net.in.state};
    return std::ranges::all_of(rows, is_aligned) ? "" : "needs aligned rows";
}

std::vector<Launch> mma_chunks(const Call& call, Workspace& workspace) {
    // The sizes of the types in the kernels.
    constexpr std::int64_t mixture_bytes = 2192, mixing_bytes = 2368, warp_bytes = 4096;
    const DeltaNet net(call);
    const Size chunks = net.matrices() * ceil_div(net.tokens, delta_chunk_tokens);
    const std::int64_t warps = net.key_width / delta_warp_rows, strips = net.value_width / delta_strip_columns;

    Launch mix = net.with_operands({"nvidia/delta/mix.cl", "delta_mix", chunks, nvidia::warp_items, mixing_bytes});
    Launch scan = net.with_operands({"nvidia/delta/scan.cl", "delta_scan", net.matrices() * strips,
                                     warps * nvidia::warp_items, warps * warp_bytes});
    const std::int64_t states = net.key_width * delta_strip_columns;
    scan.traits.to_change().long_loop = {.turns = ceil_div(net.tokens, delta_chunk_tokens),
                                         .turn_operations = static_cast<double>(8 * delta_chunk_tokens * states),
                                         .turn_bytes = static_cast<double>(8 * delta_chunk_tokens * net.key_width),
                                         .turn_waits = 1,
                                         .carried_bytes = 4 * states * std::max<std::int64_t>(scan.groups.max(), 1)};
    const Address mixtures = workspace.scratch(std::max<std::int64_t>(chunks.max(), 1) * mixture_bytes);
    return {mix.pass("mixtures", mixtures), scan.pass("mixtures", mixtures)};
}

}  // namespace

void add_nvidia_delta_chunks(OpRegistry& registry) {
    add_variants(registry, {"gated_delta_net"}, {{Family::nvidia, "mma_chunks", mma_chunks, mma_chunks_declines}});
}

}  // namespace quern::detail

#include "ops/src/families/nvidia/product/dozens_shape.hpp"

#include <algorithm>

#include "runtime/src/formats/tiling.hpp"

namespace quern::detail::nvidia {
namespace {

/// Of a band's 128 columns, on average.
std::int64_t band_bytes(const Product& product) {
    return Tiling(product.w.type, 2 * tile_columns, gpu_tiles).slab_bytes() / 2;
}

/// A rough time in clock cycles, by which shapes are ranked. The constants were fitted on an H200 and an H100.
double dozens_cycles(const Product& product, const DozensShape& shape, bool then_normed) {
    const std::int64_t jobs = shape.jobs(product), turns = ceil_div(jobs, product.call.device.compute_units);
    const auto tokens = static_cast<double>(dozens_width(product)), shares = static_cast<double>(shape.shares()),
               rows = static_cast<double>(16 * shape.job_pairs()), splits = static_cast<double>(shape.splits);
    const double teams = shares * rows / 64, weight_bytes = teams * 8 * static_cast<double>(band_bytes(product));

    // One tile for each team. A warp cannot issue its instructions while the tensor cores read and write its sums.
    const double decoding = has_quants(product.w.type) ? 190 : 90;
    const double computing = std::max(teams, 3.3) * std::max(decoding + 2 * tokens, 4 * tokens) + shares * tokens * 1.6;
    const double reading = weight_bytes * std::max(static_cast<double>(ceil_div(jobs, turns)) / 2300, 1.0 / 36);
    const double stalling = DozensRings(product, shape).stages == 1 ? 1.3 : 1;
    const std::int64_t stripe_tiles = ceil_div(block_size(product.w.type), tile_columns);
    const std::int64_t tiles = round_up(ceil_div(tiles_of(product), shape.splits * shape.shares()), stripe_tiles);
    const double loop = std::max(computing, reading) * stalling * static_cast<double>(tiles);

    const double ending = shape.splits > 1 || then_normed ? 3900 + splits * 150 + rows * tokens / 3 : rows * tokens / 6;
    return static_cast<double>(turns) * (3000 + loop + ending);
}

}  // namespace

DozensRings::DozensRings(const Product& product, const DozensShape& shape) {
    // What must be on its way to a compute unit to keep it busy.
    constexpr std::int64_t x_ahead = 48 << 10, weights_ahead = 72 << 10;
    const std::int64_t tokens = dozens_width(product), step_bytes = shape.shares() * tokens * 128;
    const std::int64_t tile_bytes = shape.shares() * shape.job_pairs() * 2 * band_bytes(product);
    // Larger stages and slots take fewer instructions for each weight.
    stage_tiles = block_size(product.w.type) > tile_columns || band_bytes(product) < 800 ? 2 : 1;
    const std::int64_t stage_bytes = stage_tiles * tile_bytes;
    // For alignment, the slots' barriers and the tokens' units.
    const std::int64_t other_bytes = 1024 + 512 + 8 * tokens + codebook_bytes(product);
    // The rest is for a chain's records.
    const std::int64_t room = (196 << 10) - other_bytes;

    slot_steps = 2 * stage_tiles;
    while (slot_steps > 1 && 3 * slot_steps * step_bytes > std::min(2 * x_ahead, room - 2 * stage_bytes))
        slot_steps /= 2;
    const std::int64_t slot_bytes = slot_steps * step_bytes;
    slots = std::clamp<std::int64_t>(1 + ceil_div(x_ahead, slot_bytes), 3, 8);
    while (slots > 2 && slots * slot_bytes + 2 * stage_bytes > room) --slots;
    stages = std::min((room - slots * slot_bytes) / stage_bytes,
                      std::clamp<std::int64_t>(weights_ahead / stage_bytes, 2, 4));
    const std::int64_t sums_bytes = shape.shares() * tokens * (4 * shape.job_pairs() + 1) * 16;
    bytes = std::max(slots * slot_bytes + stages * stage_bytes, sums_bytes) + other_bytes;
}

std::vector<std::int64_t> dozens_shapes(const Product& product, bool then_normed) {
    std::vector<std::pair<double, std::int64_t>> ranked;
    for (std::int64_t row_teams = 1; row_teams <= 4; ++row_teams)
        for (std::int64_t splits = 1; splits <= std::clamp<std::int64_t>(tiles_of(product) / 2, 1, 8); ++splits) {
            const DozensShape shape{row_teams, splits};
            const bool is_one_turn = shape.jobs(product) <= product.call.device.compute_units;
            if ((splits == 1 || is_one_turn) && DozensRings(product, shape).stages > 0)
                ranked.emplace_back(dozens_cycles(product, shape, then_normed), shape.code());
        }
    std::ranges::sort(ranked);
    // The best three for each number of teams.
    std::vector<std::int64_t> codes;
    const auto teams_of = [](std::int64_t code) { return DozensShape::from(code).row_teams; };
    for (const auto& [cycles, code] : ranked)
        if (std::ranges::count(codes, teams_of(code), teams_of) < 3) codes.push_back(code);
    return codes;
}

}  // namespace quern::detail::nvidia

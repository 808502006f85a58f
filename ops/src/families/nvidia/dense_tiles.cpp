#include "ops/src/families/nvidia/dense_tiles.hpp"

#include <algorithm>

#include "ops/src/core/dispatch.hpp"
#include "runtime/src/base/text.hpp"

namespace quern::detail::nvidia {
namespace {

/// A buffer has a row of 128 bytes for each token and weight, a band for each token, and two barriers.
std::int64_t dense_buffer_bytes(const DenseShape& shape) {
    return (shape.tokens + shape.weight_rows) * 128 + shape.tokens * 4 + 16;
}

/// Roughly, for each result.
double epilogue_instructions(const Product& product) {
    double count = 4;
    for (const std::string& word : split_words(product.epilogue)) {
        const bool is_cheap = word.size() <= 3 || word == "relu" || word[0] == '#';
        count += is_cheap ? 0.7 : 10;
    }
    return product.paired ? count / 2 : count;
}

bool fits_dense(const DenseWork& work, const DenseShape& shape) {
    const bool is_hopper = work.engine == Engine::wgmma;
    const std::int64_t registers = shape.sums() * (work.terms > 1 || shape.splits > 1 ? 2 : 1);
    if (shape.stack() == 0 || registers > (is_hopper && !work.gathers ? 192 : 128) ||
        (!is_hopper && !shape.takes_turns))
        return false;
    // A rounded result needs whole blocks in a tile.
    if (work.product.paired && shape.weight_rows % 128 != 0) return false;
    if (shape.buffers(work) == 0) return false;
    if (work.then_normed && (shape.sums() > (work.gathers ? 64 : 96) || shape.most_groups(work) == 0 ||
                             work.product.pairs(shape.weight_rows / 2).max() > 32))
        return false;
    if (shape.splits == 1) return true;
    return (shape.splits - 1) * ceil_div(work.blocks, shape.splits) < work.blocks &&
           shape.tiles(work.product).max() * shape.splits <= 2 * work.product.call.device.compute_units;
}

}  // namespace

std::int64_t DenseShape::most_groups(const DenseWork& work) const {
    const std::int64_t together = work.then_normed ? work.product.pairs(weight_rows / 2).max() * splits : 1;
    return work.product.call.device.compute_units / together * together;
}

std::int64_t DenseShape::buffers(const DenseWork& work) const {
    const Capabilities& device = work.product.call.device;
    const std::int64_t room = work.engine == Engine::wgmma ? most_hopper_bytes : local_room(device);
    return std::min<std::int64_t>((room - 1024) / dense_buffer_bytes(*this), 8);
}

std::int64_t DenseShape::local_bytes(const DenseWork& work) const {
    return buffers(work) * dense_buffer_bytes(*this) + 1024;
}

// The constants were fitted on Hopper.
double dense_cycles(const DenseWork& work, const DenseShape& shape) {
    const Product& product = work.product;
    const auto rounds =
        static_cast<double>(ceil_div(shape.tiles(product).max() * shape.splits, shape.most_groups(work)));
    const auto tokens = static_cast<double>(shape.tokens), rows = static_cast<double>(shape.weight_rows),
               sums = static_cast<double>(shape.sums());

    const double multiplying = tokens * rows / (work.engine == Engine::wgmma ? 28 : 14);
    const double fetching = work.gathers ? 250 + tokens * 3.5 + rows * 1.2 : 60 + (tokens + rows) * 2.5;
    const double loop =
        std::max(multiplying, fetching) * static_cast<double>(ceil_div(work.blocks, shape.splits) * work.terms);

    const bool waits_for_operand = full_operand(product) && !shape.loads_early(work);
    const double storing = tokens * rows * (product.paired ? 0.1 : 0.2) * (waits_for_operand ? 2.5 : 1);
    const double computing = sums * epilogue_instructions(product) * (shape.takes_turns ? 1.8 : 2.6);
    const double gathering = shape.splits == 1 ? 0 : 3500 + sums * static_cast<double>(shape.splits) * 25;
    const double end = 1000 + gathering + std::max(storing, computing);
    return loop + end + (rounds - 1) * (shape.takes_turns ? std::max({loop, storing, (loop + end) / 2}) : loop + end);
}

std::optional<int> full_operand(const Product& product) {
    for (int k = 0; k < product.operands; ++k)
        if (rows_of(product.in.operands[k]->shape) != 1 && !product.is_single(k)) return k;
    return {};
}

std::vector<std::int64_t> dense_shapes(const DenseWork& work) {
    std::vector<std::pair<double, std::int64_t>> ranked;
    for (const std::int64_t tokens : {64, 128})
        for (const std::int64_t weight_rows : {64, 128, 192, 256})
            for (const std::int64_t splits : {1, 2, 3, 4, 6, 8, 12, 16, 32})
                for (const bool takes_turns : {false, true})
                    if (const DenseShape shape{tokens, weight_rows, splits, takes_turns}; fits_dense(work, shape))
                        ranked.emplace_back(dense_cycles(work, shape), shape.code());
    std::ranges::sort(ranked);
    std::vector<std::int64_t> codes(std::min<std::size_t>(ranked.size(), 10));
    for (std::size_t i = 0; i < codes.size(); ++i) codes[i] = ranked[i].second;
    return codes;
}

}  // namespace quern::detail::nvidia

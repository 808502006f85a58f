#include "runtime/src/memory/weight_store.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "runtime/src/base/parallel.hpp"
#include "runtime/src/formats/shapes.hpp"
#include "runtime/src/formats/tiling.hpp"
#include "runtime/src/memory/uploader.hpp"
#include "runtime/src/os/fork.hpp"

namespace quern::detail {

WeightStore& Context::weights() {
    refuse_forked_child();
    const std::scoped_lock lock(opening_);
    if (!weights_) weights_ = std::make_shared<WeightStore>(*this);
    return *weights_;
}

std::int64_t LaidOutWeight::bytes() const {
    const Tiling tiling(weight.type(), weight.columns(), layout);
    return std::ssize(tiling.preface()) + tiling.bytes(weight.rows());
}

WeightStore::Handle WeightStore::find(const Weight& weight, const std::optional<Layout>& layout) {
    const std::scoped_lock lock(mutex_);
    for (auto [entry, end] = placed_.equal_range(weight.id()); entry != end; ++entry)
        if (auto placed = entry->second.lock(); placed && (!layout || placed->layout == *layout)) return placed;
    return nullptr;
}

std::optional<Layout> WeightStore::layout_of(const Weight& weight) {
    const Handle placed = find(weight, {});
    return placed ? std::optional(placed->layout) : std::nullopt;
}

std::vector<WeightStore::Handle> WeightStore::place(std::span<const LaidOutWeight> weights, std::int64_t buffer_limit,
                                                    const std::function<void(std::int64_t)>& on_bytes) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(placed_, [](const auto& entry) { return entry.second.expired(); });
    std::vector<Handle> handles;
    std::vector<std::size_t> missing;
    for (const auto& wanted : weights) {
        if (handles.emplace_back(find(wanted.weight, wanted.layout)))
            on_bytes(wanted.bytes());
        else
            missing.push_back(handles.size() - 1);
    }

    for (auto next = missing.begin(); next != missing.end();) {
        std::vector<std::int64_t> offsets;
        std::int64_t size = 0;
        for (auto index = next; index != missing.end(); ++index) {
            const std::int64_t offset = round_up(size, Region::alignment);
            if (index != next && offset + weights[*index].bytes() > buffer_limit) break;
            offsets.push_back(offset);
            size = offset + weights[*index].bytes();
        }
        const Buffer buffer = context_.allocate(size, fmt::format("weight '{}'{}", weights[*next].weight.name(),
                                                                  offsets.size() > 1 ? " and those after it" : ""));
        for (const std::int64_t offset : offsets) {
            const auto& [weight, layout] = weights[*next];
            const auto preface = Tiling(weight.type(), weight.columns(), layout).preface();
            if (!preface.empty()) {
                context_.queue().write({buffer, offset}, preface);
                on_bytes(std::ssize(preface));
            }
            const auto placed =
                std::make_shared<PlacedWeight>(PlacedWeight{layout, {buffer, offset + std::ssize(preface)}});
            upload(weight, *placed, on_bytes);
            placed_.emplace(weight.id(), placed);
            handles[*next++] = placed;
        }
    }
    return handles;
}

void WeightStore::upload(const Weight& weight, PlacedWeight& placed,
                         const std::function<void(std::int64_t)>& on_bytes) {
    // A piece is one thread's turn and stays in its cache. A batch is one transfer.
    constexpr std::int64_t piece_bytes = 1 << 17, batch_pieces = 256;
    const Tiling tiling(weight.type(), weight.columns(), placed.layout);
    if (tiling.row_bytes() == 0) return;
    const std::int64_t rows = weight.rows();
    const std::int64_t piece_rows = ceil_div(piece_bytes, tiling.slab_bytes()) * tiling.slab_rows();
    const std::int64_t batch_rows = std::min(rows, piece_rows * batch_pieces);
    Uploader uploader(context_);
    std::array<float, batch_pieces> greatest_scales{};

    for (std::int64_t first = 0; first < rows; first += batch_rows) {
        const std::int64_t count = std::min(batch_rows, rows - first);
        uploader.write(placed.region + tiling.bytes(first), tiling.bytes(count), [&](std::span<std::byte> batch) {
            parallel_for(ceil_div(count, piece_rows), [&](std::int64_t piece) {
                const std::int64_t begin = piece * piece_rows, length = std::min(piece_rows, count - begin);
                const auto slabs = batch.subspan(tiling.bytes(begin), tiling.bytes(length));
                if (!placed.layout.is_tiled()) return weight.read_rows(first + begin, slabs);
                std::vector<std::byte> original(length * tiling.row_bytes());
                weight.read_rows(first + begin, original);
                greatest_scales[piece] = std::max(greatest_scales[piece], tiling.pack(original, slabs));
            });
        });
        on_bytes(tiling.bytes(count));
    }
    placed.greatest_scale = std::ranges::max(greatest_scales);
}

std::vector<std::byte> WeightStore::read_back(const Weight& weight, const PlacedWeight& placed) {
    const Tiling tiling(weight.type(), weight.columns(), placed.layout);
    std::vector<std::byte> slabs(tiling.bytes(weight.rows())), rows(weight.rows() * tiling.row_bytes());
    context_.queue().read(placed.region, slabs);
    tiling.unpack(slabs, rows);
    return rows;
}

}  // namespace quern::detail

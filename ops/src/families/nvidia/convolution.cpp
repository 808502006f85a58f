// Convolutions on NVIDIA's tensor cores. See kernels/nvidia/conv.cl.
#include <fmt/core.h>

#include <algorithm>

#include "ops/src/core/dispatch.hpp"
#include "ops/src/families/generic/windows.hpp"
#include "ops/src/families/nvidia/family.hpp"

namespace quern::detail {
namespace {

constexpr std::int64_t piece_values = 8, conv_items = 4 * nvidia::warp_items;

/// Whether each image, and each group of it, starts on a whole vector of that many values.
bool has_aligned_images(const Planes& x, std::int64_t values) {
    return x.address.offset.is_multiple_of(bytes_of(x.type, values)) && x.group.is_multiple_of(values) &&
           x.outer.is_multiple_of(values);
}

/// Whether each plane is made of whole, aligned vectors of neighbouring pixels.
bool has_vector_planes(const Planes& x, const Size& rows, const Size& columns, std::int64_t values) {
    return has_aligned_images(x, values) && x.channel.is_multiple_of(values) && x.column == 1 &&
           (rows == 1 || x.row == columns) && (rows * columns).is_multiple_of(values);
}

bool is_pointwise(const WindowAxis& axis) {
    return axis.taps == 1 && axis.stride == 1 && axis.phases == 1 && axis.padding == 0 && axis.outputs == axis.size;
}

/// Returns x with pieces of 8 channels as its channels. Unless it lies so already, a launch packs it.
Planes in_pieces(Planes x, const Windows& windows, const Size& outers, const Size& rows, const Size& columns,
                 const Call& call, Workspace& workspace, std::vector<Launch>& launches) {
    if (x.channel == 1 && windows.channels.is_multiple_of(piece_values) && has_aligned_images(x, piece_values) &&
        (rows == 1 || x.row.is_multiple_of(piece_values)) && (columns == 1 || x.column.is_multiple_of(piece_values))) {
        x.channel = piece_values;
        return x;
    }
    const Size plane = rows * columns * piece_values, image = ceil_div(windows.channels, piece_values) * plane;
    const Size count = windows.groups * outers * image;
    const Address packed = workspace.scratch(std::max(count.max(), piece_values) * 2);
    Launch launch = spread(call.device, "nvidia/pack_channels.cl", "pack_channels", count / piece_values, piece_values);
    pass_planes(launch, "x", x);
    launch.pass("y", packed).pass("outers", outers).pass("channels", windows.channels);
    launches.push_back(launch.pass("rows", rows).pass("columns", columns));
    return {x.type, packed, outers * image, image, plane, columns * piece_values, piece_values, count};
}

std::string mma_conv_declines(const Windows& windows, const Call& call) {
    if (auto reason = nvidia::needs_capability(call.device, 80); !reason.empty()) return reason;
    if (windows.x.type == f32 || windows.x.type != windows.w->type) return "needs x and w both in f16 or both in bf16";
    if (call.precision == Precision::exact) return "adds on tensor cores, which do not round as f32 does";
    return windows.is_thin() ? "needs 4 or more filters in a group" : "";
}

std::vector<Launch> mma_conv(Windows windows, const Call& call, Workspace& workspace) {
    const WindowAxis &down = windows.down, &across = windows.across;
    const bool planar = is_pointwise(down) && is_pointwise(across) && windows.channels.is_multiple_of(piece_values) &&
                        has_vector_planes(windows.x, down.size, across.size, piece_values) &&
                        has_vector_planes(windows.y, down.size, across.size, 1);
    std::vector<Launch> launches;
    if (planar) {
        windows.x.channel = windows.x.channel * piece_values;
        windows.across.size = windows.across.outputs = down.size * across.size;
        windows.down = {};
    } else {
        windows.x = in_pieces(windows.x, windows, windows.outers, down.size, across.size, call, workspace, launches);
    }
    windows.w = in_pieces(*windows.w, windows, windows.filters, down.taps, across.taps, call, workspace, launches);
    windows.channels = ceil_div(windows.channels, piece_values);

    // The larger tile reads less for each product, if there are enough of them and its sums are long.
    const std::int64_t room = nvidia::local_bytes(call.device), units = call.device.compute_units;
    ConvTile tile{64, conv_items, 4};
    if (room >= 128 << 10) {
        const bool large = windows.filters.is_multiple_of(128) && windows.terms().max() > 32 &&
                           tile_count(windows, {128, conv_items, 8}) * windows.terms().max() >= 128 * units;
        // Tiles that leave most of the device idle only wait for memory, so they are small and ask for much at once.
        const bool sparse = 2 * tile_count(windows, tile) <= units;
        const std::int64_t terms = windows.terms().max(), depth = sparse && planar && terms > 16 ? 16
                                                                  : terms > 16                   ? 8
                                                                                                 : 4;
        tile = {workspace.choose("filters", {32, 64, 128},
                                 large    ? 128
                                 : sparse ? 32
                                          : 64),
                conv_items, workspace.choose("depth", {4, 8, depth}, depth)};
    }
    // Stored tuning files have this name for them.
    const std::int64_t buffers = workspace.choose("stages", {2, 3}, 3);
    const std::int64_t buffer_bytes = tile.depth * (tile.pixels + tile.filters) * 16;
    const std::int64_t bytes =
        std::max(4 * tile.depth * 32 + 128 + buffers * buffer_bytes, tile.filters * (tile.pixels + 8) * 4);

    Launch launch{"nvidia/conv.cl", "conv", 0, conv_items, bytes};
    const bool vectors = windows.phases() == 1 && has_vector_planes(windows.y, down.outputs, across.outputs, 4);
    launch.define("KIND", fmt::format("\"{}\"", name_of(windows.x.type))).define("LANES", vectors ? 4 : 1);
    launch.define("PLANAR", planar).define("BUFFERS", buffers);
    append_tiled(launches, launch, windows, tile, workspace.choose("groups_per_unit", {1, 2, 3}, 2) * units,
                 48 / tile.depth, call, workspace);
    return launches;
}

}  // namespace

void add_nvidia_convolutions(OpRegistry& registry) {
    add_convolution_variant(registry, Family::nvidia, "conv_mma", mma_conv, mma_conv_declines, Listed::first);
}

}  // namespace quern::detail

#include "ops/src/defs/image/windows.hpp"

#include <algorithm>
#include <numeric>

#include "ops/src/core/definition.hpp"
#include "ops/src/core/dispatch.hpp"

namespace quern::detail {
namespace {

constexpr std::int64_t longest_image_axis = std::int64_t{1} << 28;

/// A signal's one axis is the one across, and `down` leaves it as it is.
WindowAxis window_axis(const WindowAttributes& attributes, const Shape& input, const Shape& output, const Shape& window,
                       std::size_t from_end) {
    if (from_end > attributes.stride.size()) return {};
    const auto entry = [&](const Shape& list) { return list[list.size() - from_end]; };
    return {entry(input),
            entry(output),
            entry(window),
            entry(attributes.stride).value(),
            entry(attributes.dilation).value(),
            entry(attributes.padding).value()};
}

Size tiles_of(const Windows& windows, const ConvTile& tile) {
    return windows.groups * windows.phases() * ceil_div(windows.filters, tile.filters) *
           ceil_div(windows.pixels(), tile.pixels);
}

}  // namespace

void expect_images(std::string_view role, const TensorType& x, int axes) {
    expect_float(role, x);
    if (x.rank() != axes + 2)
        fail<GraphError>("{} is {}, but must be [batch, channels, {}]", role, x.to_string(),
                         axes == 1 ? "length" : "height, width");
}

void expect_per_axis(std::string_view name, const Shape& list, int axes, std::int64_t least) {
    if (std::ssize(list) != axes) fail<GraphError>("the {} needs {} numbers, not {}", name, axes, list.size());
    for (const Size& number : list)
        if (number.max() < least || number.max() > longest_image_axis)
            fail<GraphError>("the {} must be from {} to {}, not {}", name, least, longest_image_axis,
                             number.to_string());
}

void expect_windows(const WindowAttributes& attributes, const Shape& window, int axes) {
    expect_per_axis("stride", attributes.stride, axes, 1);
    expect_per_axis("padding", attributes.padding, axes, 0);
    expect_per_axis("dilation", attributes.dilation, axes, 1);
    expect_per_axis("window", window, axes, 1);
}

void expect_short_axis(const Size& size) {
    if (size.max() > longest_image_axis)
        fail<GraphError>("an axis may have {} positions with its padding, not {}", longest_image_axis, size.max());
}

Shape count_windows(Inference& call, const TensorType& x, const Shape& window) {
    const auto attributes = call.attributes.as<WindowAttributes>();
    const int axes = x.rank() - 2;
    expect_windows(attributes, window, axes);
    Shape counts;
    for (int axis = 0; axis < axes; ++axis) {
        const Size padded = x.shape[axis + 2] + 2 * attributes.padding[axis].value();
        const Size span = (window[axis] - 1) * attributes.dilation[axis].value() + 1;
        expect_short_axis(padded);
        call.require(1, window[axis], "the window is empty");
        call.require(span, padded,
                     fmt::format("a window that spans {} does not fit axis {} of {} with a padding of {}",
                                 span.to_string(), axis + 2, x.to_string(), attributes.padding[axis].value()));
        counts.push_back((padded - span) / attributes.stride[axis].value() + 1);
    }
    return counts;
}

Size WindowAxis::grid() const { return ceil_div(outputs, phases); }
std::int64_t WindowAxis::tap_step() const { return phases / std::gcd(phases, dilation); }
Size WindowAxis::first_input() const { return ((taps - 1) * std::min<std::int64_t>(dilation, 0) - padding) / phases; }
Size WindowAxis::end_input() const {
    return (grid() - 1) * stride + ((taps - 1) * std::max<std::int64_t>(dilation, 0) + phases - 1 - padding) / phases +
           1;
}

void WindowAxis::pass(Launch& launch, const std::string& suffix) const {
    launch.pass("size" + suffix, size).pass("outputs" + suffix, outputs).pass("grid" + suffix, grid());
    launch.pass("taps" + suffix, taps).pass("tap_step" + suffix, tap_step());
    launch.pass("stride" + suffix, stride).pass("phases" + suffix, phases);
    launch.pass("dilation" + suffix, dilation).pass("padding" + suffix, padding);
    launch.pass("reach" + suffix, tap_step() * dilation / phases);
}

Planes Planes::of(const Operand& x, int grouped_axis, const Size& per_group) {
    Size extent = 1;
    for (int axis = 0; axis < x.rank(); ++axis) extent = extent + (x.shape[axis] - 1) * x.strides[axis];
    return {.type = x.type,
            .address = x.address,
            .group = x.strides[grouped_axis] * per_group,
            .outer = x.strides[0],
            .channel = x.strides[1],
            .row = x.rank() == 4 ? x.strides[2] : 0,
            .column = x.strides.back(),
            .extent = extent};
}

Planes Planes::with_outer_as_channel() const {
    Planes swapped = *this;
    std::swap(swapped.outer, swapped.channel);
    return swapped;
}

void Planes::pass(Launch& launch, const std::string& name) const {
    pass_tensor(launch, name, dense_operand({type}, address));
    launch.pass(name + "_group", group).pass(name + "_outer", outer).pass(name + "_channel", channel);
    launch.pass(name + "_row", row).pass(name + "_column", column);
}

void Windows::set_axes(const WindowAttributes& attributes, const Shape& input, const Shape& output,
                       const Shape& window) {
    down = window_axis(attributes, input, output, window, 2);
    across = window_axis(attributes, input, output, window, 1);
}

Size Windows::terms() const {
    return channels * ceil_div(down.taps, down.tap_step()) * ceil_div(across.taps, across.tap_step());
}

bool Windows::is_thin() const { return filters.max() < 4 && terms().max() <= 2048; }

void Windows::pass(Launch& launch) const {
    launch.pass("outers", outers).pass("channels", channels).pass("filters", filters);
    down.pass(launch, "_y");
    across.pass(launch, "_x");
    x.pass(launch, "x");
    y.pass(launch, "y");
    w.value_or(Planes{}).pass(launch, "w");
    if (!w) launch.arguments.erase("w"), launch.defines.erase("W_TYPE");
    // With w standing in for a missing bias, one program serves calls with and without.
    if (w)
        pass_tensor(launch.pass("biased", bias ? 1 : 0), "bias", bias.value_or(dense_operand({w->type}, w->address)));
    const std::int64_t most =
        std::max({x.extent.max(), y.extent.max(), w ? w->extent.max() : 0, pixels().max(), terms().max()});
    if (most > std::int64_t{1} << 30) launch.define("Index", "ulong");
    launch.defines.emplace("Index", "uint");
}

std::int64_t line_lanes(const Capabilities& device) {
    if (device.kind != DeviceKind::cpu) return 1;
    return device.vector_width >= 16 ? 16 : 8;
}

Launch slide_launch(const Capabilities& device, const Windows& windows) {
    const std::int64_t lanes = line_lanes(device), rows = windows.down.grid() == 1 ? 1 : lanes == 1 ? 4 : 8;
    const Size items = windows.outers * windows.groups * windows.filters * windows.phases() *
                       ceil_div(windows.down.grid(), rows) * ceil_div(windows.across.grid(), lanes);
    Launch launch = spread(device, "generic/image/slide.cl", "slide", items, rows * lanes);
    // Rows past the last are looked at too, and their addresses must not wrap around into the tensor.
    if (lanes > 1) launch.define("Index", "ulong");
    windows.pass(launch);
    launch.define("LANES", lanes).define("ROWS", rows);
    return launch.pass("groups", windows.groups).pass("x_extent", windows.x.extent);
}

std::int64_t tile_count(const Windows& windows, const ConvTile& tile) { return tiles_of(windows, tile).max(); }

void append_tiled(std::vector<Launch>& launches, Launch launch, Windows windows, const ConvTile& tile,
                  std::int64_t wanted_groups, std::int64_t least_steps, const Call& call, Workspace& workspace) {
    const Operand& y = call.outputs[0];
    const Size count = count_of(y.shape), steps = ceil_div(windows.terms(), tile.depth);
    const std::int64_t most_splits = std::max<std::int64_t>(1, steps.max() / least_steps);
    const std::int64_t asked =
        std::clamp<std::int64_t>(wanted_groups / std::max<std::int64_t>(1, tile_count(windows, tile)), 1, most_splits);
    // Whole steps may leave the last splits with nothing to do.
    const std::int64_t splits = asked == 1 ? 1 : ceil_div(steps.max(), ceil_div(steps.max(), asked));
    if (splits > 1) windows.y.type = f32, windows.y.address = workspace.scratch(splits * count.max() * 4);

    launch.groups = tiles_of(windows, tile) * splits;
    windows.pass(launch);
    launch.define("TILE_FILTERS", tile.filters).define("TILE_PIXELS", tile.pixels).define("DEPTH", tile.depth);
    launch.pass("pixels", windows.pixels()).pass("y_split", count);
    launch.pass("splits", splits).pass("split_terms", ceil_div(steps, splits) * tile.depth);
    launches.push_back(std::move(launch));
    if (splits == 1) return;

    // A GPU needs all the items that it can get from so small a result.
    const bool vectors = count.is_multiple_of(4) && count.max() > 1024 * call.device.compute_units;
    const std::int64_t lanes = vectors ? 4 : 1;
    Launch sum = spread(call.device, "generic/image/sum_splits.cl", "sum_splits", count / lanes, lanes * splits);
    const std::int64_t team = vectors || splits < 32 ? 1 : std::max<std::int64_t>(1, sum.group_size / 8);
    if (team > 1) sum.groups = ceil_div(count, sum.group_size / team), sum.local_bytes = 4 * sum.group_size;
    pass_tensor(sum.define("TEAM", team), "y", y);
    launches.push_back(sum.define("LANES", lanes).pass("parts", windows.y.address).pass("splits", splits));
}

void for_each_tap(const WindowAttributes& attributes, const Extents& input, const Extents& window,
                  const Extents& output, const std::function<void(std::int64_t, std::int64_t, std::int64_t)>& visit) {
    Windows windows;
    windows.set_axes(attributes, to_shape(input), to_shape(output), to_shape(window));
    const auto walk = [](const WindowAxis& axis, const auto& action) {
        const std::int64_t outputs = axis.outputs.value(), taps = axis.taps.value(), size = axis.size.value();
        for (std::int64_t to = 0; to < outputs; ++to)
            for (std::int64_t tap = 0, from = to * axis.stride - axis.padding; tap < taps; ++tap, from += axis.dilation)
                if (from >= 0 && from < size) action(from, tap, to);
    };
    walk(windows.down, [&](std::int64_t from_y, std::int64_t tap_y, std::int64_t to_y) {
        walk(windows.across, [&](std::int64_t from_x, std::int64_t tap_x, std::int64_t to_x) {
            visit(from_y * input.back() + from_x, tap_y * window.back() + tap_x, to_y * output.back() + to_x);
        });
    });
}

std::int64_t plane_size(const HostArray& x) { return count_of(Extents(x.shape.begin() + 2, x.shape.end())); }

}  // namespace quern::detail

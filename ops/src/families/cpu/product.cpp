// Products for CPUs. See kernels/cpu/product/product.cl.
#include <algorithm>
#include <numeric>

#include "ops/src/core/dispatch.hpp"
#include "ops/src/families/cpu/family.hpp"
#include "ops/src/families/generic/product/call.hpp"

namespace quern::detail {
namespace {

constexpr std::int64_t block_columns = 32;

/// Narrower vectors go in twos.
int lanes_of(const Capabilities& device) { return device.vector_width >= 16 ? 16 : 8; }

Layout layout(const Call& call) { return {.tile_rows = lanes_of(call.device), .tile_groups = 1, .run_words = 1}; }

/// A product with the arithmetic that its weights and precision allow.
struct CpuProduct : Product {
    explicit CpuProduct(const Call& call)
        : Product(call),
          rounded(has_quants(w.type) && call.precision != Precision::exact),
          lanes(lanes_of(call.device)) {}

    /// Whether activations are rounded to int8.
    bool rounded;
    std::int64_t lanes;

    /// The most that the kernels' Block takes, in any format.
    std::int64_t block_bytes() const { return rounded ? block_columns + 3 * 4 : block_columns * 4; }
    std::int64_t row_blocks() const { return ceil_div(columns.max(), block_columns); }
    /// What the second term of a rounded block takes, with its place.
    std::int64_t rest_bytes() const { return rounded ? block_bytes() + 4 : 0; }
    std::int64_t token_bytes() const { return row_blocks() * (block_bytes() + rest_bytes()); }

    Launch launch(const std::string& function, const Size& groups, std::int64_t tile_tokens) const {
        Launch launch{"cpu/product/" + function + ".cl", function, groups};
        define_matrix(launch, w);
        launch.define("ARITHMETIC_FILE",
                      rounded ? "\"cpu/product/int8_arithmetic.cl\"" : "\"cpu/product/float_arithmetic.cl\"");
        launch.define("HOST_HAS_VNNI", call.device.has_extension("avx512_vnni"));
        launch.define("HOST_HAS_VBMI", call.device.has_extension("avx512_vbmi"));
        launch.define("HOST_HAS_ARM_DOT", call.device.has_extension("arm_dot_product"));
        launch.define("WHOLE_BLOCKS", columns.is_multiple_of(block_columns));
        return launch.define("LANES", lanes).define("TILE_TOKENS", tile_tokens).pass("columns", columns);
    }
};

/// Into how many runs of at most `group_tokens` the tokens are cut, for each of `jobs` shares of the weights. A small
/// weight gets more, so that the cores can have equally many groups, or at least many.
Size token_runs(const Product& product, std::int64_t jobs, std::int64_t tile_tokens, std::int64_t group_tokens) {
    const std::int64_t cores = product.call.device.compute_units;
    const std::int64_t least = product.routed ? 1 : std::min(cores / std::gcd(jobs, cores), ceil_div(8 * cores, jobs));
    return min(ceil_div(product.tokens, group_tokens * least) * least, ceil_div(product.tokens, tile_tokens));
}

std::string gemm_declines(const Call& call) {
    if (call.device.kind != DeviceKind::cpu) return "is for CPUs";
    const Product product(call);
    if (product.is_batched()) return "needs one matrix, not a batch";
    if (product.has_patches()) return "gathers no patches";
    if (call.device.local_bytes < 32 * 1024) return "needs 32 KiB of local memory";
    return product.lacks_tiles(layout(call));
}

std::string cpu_matvec_declines(const Call& call) {
    if (auto reason = gemm_declines(call); !reason.empty()) return reason;
    const CpuProduct product(call);
    if (product.matrix_tokens() > 1) return "is for one token";
    return product.token_bytes() > local_room(call.device) ? "needs x to fit in local memory" : "";
}

std::vector<Launch> cpu_matvec(const Call& call, Workspace& workspace) {
    // Two cache lines, since some CPUs fetch them in pairs.
    constexpr std::int64_t counter_stride = 32;
    constexpr std::int64_t uncacheable_bytes = 64 << 20;
    CpuProduct product(call);
    std::vector<Launch> launches;
    product.route(1, workspace, launches);
    const Size pairs = product.pairs(product.lanes);
    Launch launch = product.launch("matvec", min(pairs * product.tokens, call.device.compute_units), 1);
    // The size is part of the program, so most products ask for the same.
    launch.local_bytes =
        std::max(product.token_bytes(), std::min<std::int64_t>(64 * 1024, call.device.local_bytes / 2));
    launch.traits.to_change().chainable = true;
    launch.define("PREFETCH_DISTANCE", workspace.choose("prefetch_distance", {1024, 2048, 4096, 8192, 16384}, 8192));
    // A weight that cannot stay in the caches should not push all else out of them.
    launch.define("READS_ONCE", call.device.has_extension("streaming_prefetch") &&
                                    bytes_of(product.w.type, product.w.count().max()) >= uncacheable_bytes);
    launch.define("COUNTER_STRIDE", counter_stride)
        .pass("counters", workspace.counters(counter_stride * call.device.compute_units));
    product.pass_activations(launch);
    product.pass_pairs(launch, product.lanes);
    return {launch.pass("pairs", pairs)};
}

/// It still lacks its x. What must run before it is added to `launches`.
Launch float_gemm_launch(CpuProduct& product, Workspace& workspace, std::vector<Launch>& launches) {
    const Capabilities& device = product.call.device;
    const std::int64_t all_pairs = product.pairs(product.lanes).value();
    // A tile's sums take 12 of 16 registers, or 24 of 32. A few pairs that are odd would leave much of the last idle.
    const std::int64_t pairs = product.lanes == 16 && (all_pairs % 2 == 0 || all_pairs > 8) ? 2 : 1;
    const std::int64_t tile_tokens = product.lanes == 16 && pairs == 1 ? 8 : 6,
                       line_bytes = 2 * pairs * product.lanes * 4;
    // An expert's empty places cost no time, but they take memory.
    const std::int64_t wanted_tokens = !product.routed ? 264 : product.matrix_tokens() <= 32 ? 72 : 144;
    const std::int64_t group_tokens =
        std::min(wanted_tokens, local_room(device) / 2 / line_bytes / tile_tokens * tile_tokens);
    const std::int64_t depth = std::min(workspace.choose("depth", {128, 256, 512, 1024}, 512),
                                        device.local_bytes / 2 / line_bytes / block_columns * block_columns);
    product.route(group_tokens, workspace, launches);

    const std::int64_t jobs = ceil_div(all_pairs, pairs);
    Launch multiply =
        product.launch("float_gemm", jobs * token_runs(product, jobs, tile_tokens, group_tokens), tile_tokens);
    const bool unpacks = product.w.type != f32;
    multiply.local_bytes = (group_tokens + (unpacks ? depth : 0)) * line_bytes;
    multiply.define("PAIRS", pairs)
        .define("GROUP_TOKENS", group_tokens)
        .define("DEPTH", depth)
        .define("UNPACKS", unpacks)
        .define("IN_PIECES", product.has_patches())
        .define("WHOLE_LANES", product.has_whole_lanes(product.lanes));
    product.pass_pairs(multiply, product.lanes);
    return multiply.pass("pairs", all_pairs);
}

std::vector<Launch> cpu_float_gemm(CpuProduct& product, Workspace& workspace) {
    std::vector<Launch> launches;
    Launch multiply = float_gemm_launch(product, workspace, launches);
    if (product.normed || product.x.type != f32) {
        const Shape shape{product.tokens, product.row_blocks() * block_columns};
        const Operand rows = dense_operand({f32, shape}, workspace.scratch(bytes_of(f32, count_of(shape).max())));
        Launch& prepare = launches.emplace_back(product.launch("float_rows", product.tokens, 1));
        product.pass_activations(prepare.pass("rows", rows.address));
        pass_rows(multiply, "x", rows);
    } else {
        product.pass_activations(multiply);
    }
    launches.push_back(multiply);
    return launches;
}

std::vector<Launch> cpu_int8_gemm(CpuProduct& product, Workspace& workspace) {
    const Call& call = product.call;
    // As many as there are registers for: 16 of 8 lanes, or 32 of 16. Each takes two for each band.
    const std::int64_t tile_tokens = product.lanes == 16 ? 6 : 4;
    // An expert's empty places cost no time, but they take memory.
    const std::int64_t group_tokens = round_up(product.routed && product.matrix_tokens() <= 32 ? 64 : 128, tile_tokens);
    // The second is the most that the kernel's Weights take, in any format.
    const std::int64_t sums_bytes = group_tokens * 2 * product.lanes * 4,
                       weights_bytes = (2 * 8 + 4) * product.lanes * 4;
    std::vector<Launch> launches;
    product.route(group_tokens, workspace, launches);
    const std::int64_t panel_blocks = std::min(workspace.choose("panel_blocks", {8, 16, 32}, 256 / product.lanes),
                                               (local_room(call.device) - sums_bytes) / (2 * weights_bytes));
    const Size tiles = ceil_div(product.tokens, tile_tokens), pairs = product.pairs(product.lanes);
    const Address blocks = workspace.scratch(tiles.max() * tile_tokens * product.row_blocks() * product.block_bytes());
    const Size runs = token_runs(product, pairs.value(), tile_tokens, group_tokens);
    const std::int64_t most_rests = tile_tokens * std::min(panel_blocks, product.row_blocks());
    const std::int64_t rests_bytes = 4 + most_rests * product.rest_bytes();
    const Address rests = workspace.scratch(tiles.max() * ceil_div(product.row_blocks(), panel_blocks) * rests_bytes);

    Launch prepare = product.launch("prepare", tiles, tile_tokens);
    product.pass_activations(prepare);
    prepare.pass("tokens", product.tokens);

    Launch multiply = product.launch("gemm", pairs * runs, tile_tokens);
    multiply.local_bytes = panel_blocks * 2 * weights_bytes + sums_bytes;
    product.pass_pairs(multiply, product.lanes);
    multiply.define("GROUP_TOKENS", group_tokens).pass("pairs", pairs);
    for (Launch* launch : {&prepare, &multiply})
        launch->define("PANEL_BLOCKS", panel_blocks).pass("blocks", blocks).pass("rests", rests);
    launches.insert(launches.end(), {prepare, multiply});
    return launches;
}

std::vector<Launch> cpu_gemm(const Call& call, Workspace& workspace) {
    CpuProduct product(call);
    return product.rounded ? cpu_int8_gemm(product, workspace) : cpu_float_gemm(product, workspace);
}

std::string cpu_strided_declines(const Call& call) {
    if (call.device.kind != DeviceKind::cpu) return "is for CPUs";
    if (call.device.local_bytes < 32 * 1024) return "needs 32 KiB of local memory";
    return strided_form_declines(Product(call));
}

std::vector<Launch> cpu_strided(const Call& call, Workspace& /*workspace*/) {
    // A tile's sums take 12 of 16 registers, or 16 of 32. Each of its tokens needs an address register, too.
    const std::int64_t lanes = call.device.vector_width >= 16 ? 16 : 8, tile_tokens = lanes == 16 ? 8 : 6;
    const std::int64_t depth = 2048 / lanes, group_tokens = 1920 / lanes;
    Launch launch{"cpu/product/strided_gemm.cl", "strided_gemm", 0, 1, (depth + group_tokens) * 2 * lanes * 4};
    launch.define("LANES", lanes).define("TILE_TOKENS", tile_tokens);
    launch.define("DEPTH", depth).define("GROUP_TOKENS", group_tokens);

    const Product product(call);
    const Shape& result = call.outputs[0].shape;
    const bool is_batched = product.is_batched();
    const Size jobs = product.pairs(lanes) * (is_batched ? count_of(std::span(result).first(result.size() - 2)) : 1);
    const Size runs = token_runs(product, jobs.max(), tile_tokens, group_tokens);
    pass_strides(launch, product, lanes);
    define_matrix_number(launch, "X_MATRIX", is_batched ? product.x : Operand{}, result);
    define_matrix_number(launch, "W_MATRIX", is_batched ? product.w : Operand{}, result);
    pass_strided(launch, "w", product.w, product.w.rank() - 2);
    launch.groups = jobs * runs;
    return {launch.pass("runs", runs)};
}

}  // namespace

Launch cpu_gemm_of_pieces(const Call& call, Workspace& workspace, const Operand& first_pieces,
                          const Size& piece_stride) {
    CpuProduct product(call);
    std::vector<Launch> none;
    Launch launch = float_gemm_launch(product, workspace, none);
    pass_rows(launch, "x", first_pieces);
    return launch.pass("piece_columns", first_pieces.shape.back()).pass("piece_stride", piece_stride);
}

void add_cpu_products(OpRegistry& registry) {
    add_variants(
        registry, {"mul_mat", "mul_mat_id"},
        {{Family::cpu, "matvec", cpu_matvec, cpu_matvec_declines}, {Family::cpu, "gemm", cpu_gemm, gemm_declines}},
        layout);
    add_variants(registry, {"mul_mat_strided"}, {{Family::cpu, "strided_gemm", cpu_strided, cpu_strided_declines}});
}

}  // namespace quern::detail

// What lies behind the opaque members of the public structs. An app's ops, variants and launches have the defaults.
#pragma once

#include <array>

#include "quern/op_registry.hpp"
#include "runtime/src/formats/tiling.hpp"

namespace quern::detail {

/// What a fused op means. It adds the plain ops that it stands for to the inputs' graph, and returns its outputs.
using Decomposition = std::function<std::vector<Value>(const Attributes&, const std::vector<Value>& inputs)>;

struct OpTraits {
    /// A view's strides and address within `input`, or false if it needs a dense input.
    bool (*view)(const Attributes&, const Operand& input, Operand& output) = nullptr;
    /// An elementwise op in postfix form, such as "$0 silu $1 mul", which lets it be fused.
    std::function<std::string(const Attributes&)> expression{};
    /// The number of tokens, if the best variant depends on it. A plan has a list of steps for each range.
    Size (*tokens)(const std::vector<TensorType>& inputs) = nullptr;
    /// For profiles, the bytes that it touches of an input that it reads only in part.
    Size (*bytes_read)(const Call&, std::size_t input, const Size& all) = nullptr;
    /// Whether an input, whose `Access` is dense, may also be a weight in a tiled layout.
    bool (*reads_tiles)(const Attributes&, std::size_t input) = [](const Attributes&, std::size_t) { return false; };
    /// The rank of such weights. Experts are tiled as one matrix of all their rows.
    int tiled_rank = 2;
    /// For an op that fusion makes or extends.
    Decomposition decomposition{};
    /// For an op that updates inputs: whether doing it twice with the same operands is the same as doing it once.
    bool (*is_idempotent)(const Attributes&) = [](const Attributes&) { return false; };
    /// Made by fusion or by other ops, and not listed.
    bool internal = false;
};

/// In the order of their names.
std::vector<const OpDefinition*> definitions_of(const OpRegistry& registry);

/// The public functions that only combine other ops, which `quern-info ops` lists with them.
inline constexpr std::array composite_ops{
    "add_id",   "add_rel_pos",        "alibi",       "batch_norm",       "clamped_swiglu",
    "conv_3d",  "count_equal",        "get_rel_pos", "group_norm",       "instance_norm",
    "out_prod", "timestep_embedding", "transpose",   "window_partition", "window_unpartition"};

using LayoutWish = std::function<Layout(const Call&)>;

struct VariantTraits {
    /// The layout that it would like for the weights that the op reads in tiles.
    LayoutWish layout{};
    /// The 16-bit type to which it rounds an input. It then also takes that input stored so, with a `Rounding`.
    std::optional<Type> (*rounds_input)(const Call&, std::size_t input) = nullptr;
    /// The length of the rows in which it can store its first output with a `Rounding`, or zero if it cannot.
    std::function<std::int64_t(const Call&)> rounded_columns{};
    /// Whether the `Rounding` that it takes is woven.
    bool takes_woven = false;
    /// As `rounded_columns`, for a woven `Rounding`.
    std::function<std::int64_t(const Call&)> woven_columns{};
    /// Whether it takes a single row only for want of a better variant, as a GEMM does. It enters no race for one.
    bool is_for_many_rows = false;
    /// Only Quern's own variants meet calls that fusion has extended.
    bool built_in = false;
};

/// Memory that is read through the texture cache, in pixels of four i32 (unsigned), f16 or f32.
struct LaunchImage {
    Type channel = i32;
    std::int64_t bytes = 0;
};

/// A loop that may be too long for one launch, and that a kernel can leave and take up again with the same bits. Where
/// launches must be short, the planner cuts it. See kernels/lib/long_loop.cl.
struct LongLoop {
    Size turns{};
    /// What a turn costs a group at most: operations, bytes that it moves, and loads that wait for each other.
    double turn_operations = 0, turn_bytes = 0, turn_waits = 0;
    /// It is cut only at multiples of this.
    std::int64_t granule = 1;
    /// The scratch memory, `a->carried`, in which the kernel keeps what it needs to go on.
    std::int64_t carried_bytes = 0;
    /// Zero if every group makes every turn. Otherwise an item walks on through the places of the groups after its own,
    /// so many of them in a turn, and stops at the end of its slice.
    double turn_groups = 0;
};

/// The fault codes of a kernel whose groups gave up waiting for each other, and of one whose loops the driver ended.
inline constexpr std::int32_t stall_code = -1, ended_loops_code = -2;

struct LaunchTraits {
    /// Whether it may be a link of a persistent kernel. Such a function calls AWAIT_INPUTS() once, in every item,
    /// before it touches any memory but weights, inputs of the plan, and state that it also writes.
    bool chainable = false;
    /// The addresses among the arguments that it can read before the link before has ended. See
    /// kernels/nvidia/watch.cl.
    std::vector<std::string> watched{};
    /// Whether it stores each 32-bit word of its results once and never reads it back, so that they can be watched.
    bool stores_once = false;
    /// Whether it reads all of its weights, and calls PREFETCH_WEIGHTS() when memory is about to fall idle.
    bool streams_weights = false;
    /// The addresses among the arguments that are also passed as images; see ops/src/codegen/program_text.hpp.
    std::map<std::string, LaunchImage> images{};
    /// Whether it turns the values of block formats into f16, whose range not every weight fits.
    bool decodes_to_f16 = false;
    std::optional<LongLoop> long_loop{};
    /// Whether its groups wait for each other. It calls REPORT_FAULT if a wait is long, and is then launched twice:
    /// with `a->lap` 1 to leave what the groups exchange, and 2 to use it. Neither lap may wait. Otherwise `a->lap` is
    /// 0.
    bool groups_meet = false;
    /// Whether it must agree with the reference before a plan uses it, even on a device that Quern trusts.
    bool must_prove = false;
    /// Whether it is a link only so as not to end a long persistent kernel, and is no reason to have one.
    bool is_filler = false;
};

/// A limit on sizes that only a run can check.
struct Requirement {
    Size size, limit;
    std::string message;
};
struct Requirements : std::vector<Requirement> {};

/// Each value of a host array of integers, or none.
struct Digits : std::vector<std::int64_t> {};

}  // namespace quern::detail

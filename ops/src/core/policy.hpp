// All that the planner asks of a kind of device. Each family gives its answers in one policy.
#pragma once

#include <limits>

#include "ops/src/core/traits.hpp"

namespace quern::detail {

struct Map;

/// How a device runs neighbouring steps as the links of one persistent kernel.
struct Chaining {
    /// The kernel that runs the links, as a path below kernels/.
    std::string file;
    /// What a launch must keep to, to be a link.
    std::int64_t group_size = 1, most_groups = 1;
    /// A shorter chain does not repay its kernel.
    std::size_t least_links = 1;
    /// Steps for more tokens than this are not chained.
    std::int64_t most_tokens = std::numeric_limits<std::int64_t>::max();
    /// The local memory that the kernel may take.
    std::int64_t local_bytes = 0;
    /// Whether links overlap: those that need nothing of each other share a round, and each starts before its inputs
    /// are whole and waits in AWAIT_INPUTS(). Otherwise the kernel waits, and holds one link's arguments at a time.
    bool overlaps_links = false;
    /// Whether a wait may be for a group that cannot start, as on a shared device. The kernel then reports
    /// `stall_code`.
    bool may_stall = false;
    /// Whether links may watch for their inputs, and prefetch later links' weights. See
    /// graph/src/plan/chains/lookahead.hpp.
    bool looks_ahead = false;
};

/// Each range costs a set of programs, which a CPU is slow to compile and gains little from.
std::vector<std::int64_t> usual_range_ends(const Capabilities& device);
std::vector<std::int64_t> gpu_range_ends(const Capabilities& device);
std::vector<std::int64_t> usual_float_range_ends(const Capabilities& device);
/// Half of what the watchdog allows.
double usual_launch_seconds(const Capabilities& device);
double usual_unit_speed(const Capabilities& device);

struct Policy {
    Family family{};
    /// What plans call the family. It must be a literal.
    const char* name = "";

    /// The row counts after which a plan changes kernels, ascending.
    std::vector<std::int64_t> (*range_ends)(const Capabilities&) = usual_range_ends;
    /// More such counts for products with weights of floats. Their programs serve all widths, so a range costs less.
    std::vector<std::int64_t> (*float_range_ends)(const Capabilities&) = usual_float_range_ends;
    /// Nothing if the device has no persistent kernels.
    std::optional<Chaining> (*chaining)(const Capabilities&) = [](const Capabilities&) {
        return std::optional<Chaining>();
    };
    /// How long one launch may run, and all that the driver gets at once. Zero for any time.
    double (*launch_seconds)(const Capabilities&) = usual_launch_seconds;
    /// The operations that a compute unit surely does in a second: about a tenth of the peak of the family's slowest.
    double (*unit_speed)(const Capabilities&) = usual_unit_speed;
    /// A dense copy of fewer bytes is left to the driver.
    std::int64_t driver_copy_limit = std::numeric_limits<std::int64_t>::max();
    /// Its products gather patches fastest from a multiple of this many channels.
    std::int64_t patch_channels = 4;

    /// Whether its variants serve the devices of every family, after their own.
    bool is_fallback = false;
    /// Whether Quern's tests and benchmarks have run on such a device. On any other, each program must agree with the
    /// reference before a plan uses it, and races choose among variants.
    bool (*is_measured)(const Capabilities&) = [](const Capabilities&) { return false; };
    /// Whether its variants must prove themselves even on a measured device, as on a stand-in.
    bool must_prove_variants = false;
    /// Whether its devices' compiler is known to work on several threads. Others queue up behind a lock, or worse.
    bool compiles_in_parallel = false;

    // What the fallback's variants ask, to suit their launches to the family.

    /// The group size that makes a short launch a link: 1 if it is one as it is, and 0 if there are no links.
    std::int64_t link_items = 0;
    /// The vectors of a row that an item can keep in its registers.
    std::int64_t row_vectors = 8;
    /// Whether the groups that share a long row can wait for each other, so that one launch does for two.
    bool joins_row_pieces = false;
    /// Gives a launch the ROUNDED_STORE_FILE and arguments with which it stores y with its `Rounding`. Only a family
    /// whose variants round their inputs needs it.
    void (*pass_rounded_store)(Launch&, const Operand& y) = nullptr;
    /// The family's own launch of the kernel "band" or "shift" that fills y, if it has one for such rows.
    std::optional<Launch> (*own_fill)(const Capabilities&, const std::string& kernel, const Operand& y) =
        [](const Capabilities&, const std::string&, const Operand&) { return std::optional<Launch>(); };
    /// The same for an elementwise expression.
    std::optional<Launch> (*own_map)(const Capabilities&, const Map&) = [](const Capabilities&, const Map&) {
        return std::optional<Launch>();
    };
};

void add_policy(OpRegistry& registry, const Policy& policy);
/// Where `quern-info ops` shows a family's variants of an op, among those of the families before it.
enum class Listed : bool { last, first };
/// Gives each of the ops these variants of a family. The first that accepts a call is chosen. They meet every form that
/// fusion gives the op.
void add_variants(OpRegistry& registry, std::initializer_list<std::string_view> ops, std::vector<Variant> variants,
                  const LayoutWish& layout = {}, Listed listed = Listed::last);

const Policy& policy_of(const OpRegistry& registry, Family family);
/// Whether the variant is tried on devices of that family.
bool serves(const OpRegistry& registry, const Variant& variant, Family family);

/// Every `Workspace` is one of these, so that a variant which serves several families can ask the device's policy.
class PlannerWorkspace : public Workspace {
public:
    virtual const Policy& policy() const = 0;
    virtual bool is_settled(const Operand& x) const = 0;
};

inline const Policy& policy_of(const Workspace& workspace) {
    return dynamic_cast<const PlannerWorkspace&>(workspace).policy();
}

/// Whether no step writes x, as none does an input or a weight. A link may read it before it waits.
inline bool is_settled(const Workspace& workspace, const Operand& x) {
    return dynamic_cast<const PlannerWorkspace&>(workspace).is_settled(x);
}

}  // namespace quern::detail

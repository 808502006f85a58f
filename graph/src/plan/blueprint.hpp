// What the planner makes: a whole plan as plain data, before any device is touched.
#pragma once

#include "graph/src/passes/rewriter.hpp"
#include "graph/src/plan/row_range.hpp"
#include "ops/src/codegen/chain_text.hpp"
#include "quern/plan.hpp"

namespace quern::detail {

/// A piece of memory that addresses refer to.
struct Storage {
    enum class Kind : std::uint8_t { arena, input, output, weight, state, fault, counters };
    Kind kind = Kind::arena;
    /// The number of the arena, or of the graph's value.
    int owner = 0;
    /// Within the arena or the counters.
    std::int64_t offset = 0;
    std::int64_t bytes = 0;
    /// Whether a variant asked for it, so that it is no operand.
    bool is_scratch = false;
};

/// A choice among variants that is left to a race on the device. It is settled once for all calls that are alike.
struct Contest {
    /// What those calls have in common, as "mul_mat of a large q4_0 weight for 1 row".
    std::string name;
    /// Whether it is over the layout of the weights. Each rival then stands for the layout that it wishes.
    bool is_over_layout = false;
    /// The variants that may take the place of the usual one, with the likeliest first.
    std::vector<const Variant*> rivals{};
};

/// A node with its operands in memory, and the variant that runs it.
struct Task {
    Node node;
    std::vector<Operand> inputs{};
    std::vector<Operand> outputs{};
    /// Null if it runs on the host.
    const Variant* variant = nullptr;
    /// Why each better variant declined.
    std::vector<std::string> declined{};
    /// Whether the variant is a fallback that stands in for the family's own, or for one that has failed.
    bool is_makeshift = false;
    /// Those that no race has settled yet. The task has the usual choice meanwhile.
    std::vector<Contest> contests{};
};

struct Step {
    enum class Kind : std::uint8_t { kernel, copy, host };
    Kind kind = Kind::kernel;
    /// The earlier steps whose results it reads.
    std::vector<int> dependencies{};
    /// Its place in the list's tasks.
    int task = 0;
    Launch launch{};
    /// The task's work, which is counted at its last step.
    Size bytes{}, flops{};
    /// Where launches must be short, a bound on its work in operations. See pace.hpp.
    Size effort{};
    /// Whether a stall here could not be made good by running the list again. See stalls.hpp.
    bool must_not_stall = false;
    /// Whether the host must leave it out after a fault, because its kernel may write to state regardless.
    bool is_guarded_by_host = false;

    std::string variant_name(const Task& of) const;
};

/// What a link does for later ones, and is spared by earlier ones. See lookahead.hpp.
struct Lookahead {
    static constexpr std::size_t most_blanks = 3, most_prefetches = 4;
    struct Stretch {
        int storage = 0;
        std::int64_t offset = 0, bytes = 0;
    };
    std::vector<Stretch> blanks{}, prefetches{};
    bool watches = false;
};

/// Neighbouring steps that run as the links of one persistent kernel. They can also run one by one.
struct Chain {
    std::size_t first_step = 0;
    ChainShape shape{};
    /// Each link's place in `shape.kinds`.
    std::vector<std::int64_t> kinds{};
    /// Each link's round. The links of a round run side by side, and wait for the round before.
    struct Place {
        std::int64_t round = 0;
        /// The first of the kernel's groups that it takes, and all that the round before has.
        Size first_group{}, groups_before{};
    };
    std::vector<Place> places{};
    /// Each link's, if the chain looks ahead.
    std::vector<Lookahead> lookaheads{};
    /// The links' sizes that depend on symbols.
    std::vector<Size> sizes{};
    Storage counters{};
};

/// A named value, and how many tasks must have run before it can be read.
struct Watch {
    std::string name;
    Operand operand;
    std::size_t tasks_before = 0;
};

/// How long a launch may run, or zero for any time, and how fast the device is at least.
struct Pace {
    double launch_seconds = 0, unit_speed = 1;
    std::int64_t units = 1;
};

/// The steps for one range of sizes.
struct StepList {
    RowRange range{};
    /// Those of the range's first measure, if it has one.
    Bounds tokens{};
    std::vector<Storage> storages{};
    std::vector<Task> tasks{};
    std::vector<Step> steps{};
    std::vector<Chain> chains{};
    /// In the order of their tasks.
    std::vector<Watch> watches{};
    Pace pace{};
};

/// A parameter that a variant lets tuning choose.
struct Knob {
    std::vector<std::int64_t> candidates;
    std::int64_t value = 0;
    /// The list and the tasks that it acts on.
    std::size_t list = 0;
    std::vector<int> tasks{};
};

struct Blueprint {
    Capabilities device;
    Precision precision = Precision::fast;
    /// Keeps the definitions of the ops alive. Its values have their shapes for any number of tokens.
    GraphData graph;
    std::vector<int> outputs;
    std::vector<StepList> lists{};

    /// The inputs, weights and states that some list uses, by their values.
    std::vector<int> inputs{};
    std::map<int, Layout> weights{};
    std::vector<int> states{};
    /// Shared by all lists.
    std::vector<std::int64_t> arena_bytes{};
    std::int64_t counter_bytes = 0;

    std::vector<Requirement> requirements{};
    /// The message for each fault code, from 1 on.
    std::vector<std::string> faults{};
    std::map<std::string, Knob> knobs{};
    /// What the canonical passes did.
    std::vector<AppliedRule> rewrites{};

    /// The number of the list that runs with these sizes.
    std::size_t list_for(std::span<const Binding> bindings) const;
    /// At the largest sizes.
    std::int64_t bytes_of_value(int value) const;
    const Policy& policy() const { return policy_of(*graph.registry, device.family); }
    MemoryUse memory() const;
    std::string explain() const;
};

/// What plans on one device take together. They must number their values alike.
MemoryUse memory_of(std::span<const Blueprint> blueprints);

/// The most bytes in a buffer that holds several tensors.
std::int64_t shared_buffer_bytes(const Capabilities& device);

std::string describe_operands(const Task& task);

}  // namespace quern::detail

// `superseded` finds the indices of a `set_rows` that a later one repeats, so that the write can pass over their rows.
// It also checks them all, before any row is written.
#include <limits>
#include <unordered_set>

#include "ops/src/core/definition.hpp"
#include "ops/src/core/dispatch.hpp"
#include "ops/src/defs/elementwise/elementwise.hpp"
#include "ops/src/defs/indexing/indexing.hpp"

namespace quern::detail {
namespace {

std::vector<TensorType> infer_superseded(Inference& call) {
    expect_inputs(call, 1);
    expect_indices("the indices", call.inputs[0]);
    if (call.attributes.as<SupersededAttributes>().shape.empty()) throw GraphError("the table has no rows");
    return {{i8, call.inputs[0].shape}};
}

void reference_superseded(const Attributes& attributes, const std::vector<HostArray>& inputs,
                          std::vector<HostArray>& outputs) {
    const auto [type, shape] = attributes.as<SupersededAttributes>();
    std::unordered_set<std::int64_t> later;
    for (std::size_t i = inputs[0].values.size(); i-- > 0;) {
        const std::int64_t index = inputs[0].integer(i);
        if (index < 0 || index >= shape[0].value())
            fail<ArgumentError>("the index {} is outside the rows of {}", index, describe(type, shape));
        outputs[0].values[i] = later.insert(index).second ? 0 : 1;
    }
}

std::string superseded_declines(const Call& call) {
    return call.inputs[0].count().max() < std::numeric_limits<std::uint32_t>::max() ? "" : "counts indices in 32 bits";
}

std::vector<Launch> dispatch_superseded(const Call& call, Workspace& workspace) {
    // Up to here, one group is about as quick as a second launch.
    constexpr std::int64_t most_for_one_group = 4096;
    const auto [type, shape] = call.attributes.as<SupersededAttributes>();
    const Size count = call.inputs[0].count();
    Launch launch =
        as_stage(spread(call.device, "generic/indexing/superseded.cl", "find_superseded", count, 2), call.device);
    pass_indices(launch, workspace, call.inputs[0], dense_operand({type, shape}, {}));
    launch.pass("slots", workspace.scratch(8 * count.max())).pass("superseded", call.outputs[0].address);
    const auto doing = [&](bool clears, bool enters) {
        return Launch(launch).define("CLEARS", clears).define("ENTERS", enters);
    };
    if (count.max() > most_for_one_group) return {doing(true, false), doing(false, true)};
    launch.groups = 1;
    launch.define("GROUP_SHARE", most_for_one_group);
    return {doing(true, true)};
}

}  // namespace

void pass_superseded(Launch& launch, const Call& call, std::size_t input) {
    if (input < call.inputs.size()) launch.define("SKIPS_SUPERSEDED", 1).pass("superseded", call.inputs[input].address);
}

void add_superseded(OpRegistry& registry) {
    registry.add({.name = "superseded",
                  .infer = infer_superseded,
                  .reference = reference_superseded,
                  .variants = {{Family::generic, "superseded", dispatch_superseded, superseded_declines}},
                  .access = any_strides,
                  .internal = true});
}

}  // namespace quern::detail

// Sums, maxima and running sums for any device.
#include "ops/src/defs/reductions/reductions.hpp"
#include "ops/src/core/dispatch.hpp"
#include "ops/src/core/inputs.hpp"
#include "ops/src/defs/copies/copies.hpp"
#include "ops/src/families/generic/family.hpp"
#include "ops/src/families/generic/walk.hpp"

namespace quern::detail {
namespace {

/// The type in which values are added up.
Type total_type(Type type) { return is_integer(type) ? i64 : f32; }

/// Writes one result for each piece of each line into y, which is [lines, pieces].
Launch fold_launch(const Walk& walk, const Operand& y) {
    Launch launch = walk.launch("generic/reductions/reduce.cl", "reduce");
    pass_tensor(launch, "y", y);
    return launch.define("BATCH", walk.batch)
        .define("GREATEST", 0)
        .define("KEYS", 0)
        .define("INDEX", 0)
        .pass("divisor", 1)
        .pass("y_line", y.strides[0])
        .pass("y_piece", y.strides[1]);
}

/// Each launch folds the pieces of the one before, until a line is one piece.
template <Fold fold>
std::vector<Launch> dispatch_fold(const Call& call, Workspace& workspace) {
    Operand x = lines_along(call.inputs[0], call.attributes.as<AxisAttributes>().axis);
    const Size length = x.shape.back();
    const Operand result = dense_operand({call.outputs[0].type, {rows_of(x.shape), 1}}, call.outputs[0].address);
    std::vector<Launch> launches;
    for (bool is_split = true; is_split;) {
        const Walk walk(call.device, x, Walk::Purpose::reduction);
        is_split = walk.is_split();
        const Operand y =
            is_split ? walk.partial_results(workspace, fold == Fold::argmax ? i64 : total_type(x.type)) : result;
        launches.push_back(fold_launch(walk, y).define("GREATEST", fold == Fold::max || fold == Fold::argmax));
        x = lines_along(y, 1);
    }
    launches.front().define("KEYS", fold == Fold::argmax);
    launches.back().define("INDEX", fold == Fold::argmax).pass("divisor", fold == Fold::mean ? length : 1);
    return launches;
}

/// Lines of several pieces take a launch before the scan, for the pieces' totals.
std::vector<Launch> dispatch_cumsum(const Call& call, Workspace& workspace) {
    const int axis = call.attributes.as<AxisAttributes>().axis;
    const Operand y = lines_along(call.outputs[0], axis);
    const Walk walk(call.device, lines_along(call.inputs[0], axis), Walk::Purpose::scan);
    Launch scan = walk.launch("generic/reductions/scan.cl", "scan");
    // A second set of slots holds the totals of blocks.
    scan.local_bytes *= 2;
    pass_rows(scan, "y", y);
    scan.define("RUN", walk.batch).pass("y_step", y.strides.back());
    if (!walk.is_split()) return {scan};

    const Operand totals = walk.partial_results(workspace, total_type(y.type));
    pass_tensor(scan, "totals", totals);
    scan.pass("totals_line", totals.strides[0]).pass("totals_piece", totals.strides[1]);
    return {fold_launch(walk, totals), scan};
}

std::vector<Launch> dispatch_weighted_sum(const Call& call, Workspace& workspace) {
    const auto form = call.attributes.as<WeightedSumAttributes>();
    const auto in = named_inputs<WeightedSumInputs>(form, call.inputs);
    const Operand &x = *in.x, &y = call.outputs[0];
    const std::int64_t terms = x.shape[x.rank() - 2].value(), columns = x.shape.back().value();
    const std::int64_t lanes = row_lanes(call.device, std::vector{x, form.added ? *in.addend : x}, call.outputs);
    // A CPU's item takes a whole row, and so makes its weights once.
    const std::int64_t span = call.device.kind == DeviceKind::cpu ? columns / lanes : 1;
    Launch launch = spread(call.device, "generic/reductions/weighted_sum.cl", "weighted_sum",
                           rows_of(y.shape) * (columns / lanes / span), terms * span * lanes);
    launch.define("LANES", lanes)
        .define("TERMS", terms)
        .define("SOFTMAXED", form.softmaxed)
        .define("ADDED", form.added);
    launch.pass("x", x.address).pass("weights", in.weights->address).pass("y", y.address);
    if (form.added) launch.pass("addend", in.addend->address);
    return {as_link(launch.pass("columns", columns).pass("span", span), call, workspace)};
}

}  // namespace

void add_generic_reductions(OpRegistry& registry) {
    add_variants(registry, {"sum"}, {{Family::generic, "reduce", dispatch_fold<Fold::sum>}});
    add_variants(registry, {"mean"}, {{Family::generic, "reduce", dispatch_fold<Fold::mean>}});
    add_variants(registry, {"max"}, {{Family::generic, "reduce", dispatch_fold<Fold::max>}});
    add_variants(registry, {"argmax"}, {{Family::generic, "reduce", dispatch_fold<Fold::argmax>}});
    add_variants(registry, {"cumsum"}, {{Family::generic, "scan", dispatch_cumsum}});
    add_variants(registry, {"weighted_sum"}, {{Family::generic, "weighted_sum", dispatch_weighted_sum}});
}

}  // namespace quern::detail

// The steps of optimisers for any device.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "ops/src/core/dispatch.hpp"
#include "ops/src/defs/training/optimizer_ops.hpp"
#include "ops/src/families/generic/family.hpp"

namespace quern::detail {
namespace {

std::int64_t pieces_in(std::span<const Operand> tensors, std::int64_t piece_length) {
    std::int64_t pieces = 0;
    for (const Operand& x : tensors) pieces += ceil_div(x.count().value(), piece_length);
    return pieces;
}

Launch squares_launch(const Capabilities& device, std::span<const Operand> tensors, std::int64_t piece_length) {
    const std::int64_t items = group_size_for(device, 256);
    Launch launch{"generic/training/sum_squares.cl", "sum_squares", pieces_in(tensors, piece_length), items, 4 * items};
    std::string each;
    for (std::size_t k = 0; k < tensors.size(); ++k) {
        launch.pass(fmt::format("x{}", k), tensors[k].address).pass(fmt::format("count{}", k), tensors[k].count());
        launch.pass(fmt::format("first_piece{}", k), pieces_in(tensors.first(k), piece_length));
        each += fmt::format("DO({}) ", k);
    }
    launch.define("FOR_EACH_TENSOR(DO)", each).define("LANES", device.kind == DeviceKind::cpu ? 16 : 1);
    return launch.pass("piece_length", piece_length);
}

std::vector<Launch> dispatch_admission(const Call& call, Workspace& workspace) {
    // Each takes up to 28 of the 1,024 bytes of arguments that OpenCL promises.
    constexpr std::size_t launch_tensors = 32;
    const auto gradients = std::span(call.inputs).subspan(Admission::first_gradient);
    const std::int64_t least_length = call.device.kind == DeviceKind::cpu ? 32768 : 2048;
    const std::int64_t piece_length =
        round_up(pieces_in(gradients, 1) / (8 * call.device.compute_units) + 1, least_length);
    const std::int64_t pieces = pieces_in(gradients, piece_length);
    const Address sums = workspace.scratch(4 * (pieces + 1));

    std::vector<Launch> launches;
    Address own_sums = sums;
    for (std::size_t first = 0; first < gradients.size(); first += launch_tensors) {
        const auto tensors = gradients.subspan(first, std::min(launch_tensors, gradients.size() - first));
        launches.push_back(squares_launch(call.device, tensors, piece_length).pass("sums", own_sums));
        own_sums.offset = own_sums.offset + 4 * pieces_in(tensors, piece_length);
    }

    const auto [batches_per_step, max_norm] = call.attributes.as<Admission>();
    const std::int64_t items = group_size_for(call.device, 256);
    Launch admit{"generic/training/admit_batch.cl", "admit_batch", 1, items, 4 * items};
    admit.pass("batches", call.outputs[0].address).pass("loss", call.inputs[1].address);
    admit.pass("rate", call.inputs[2].address).pass("sums", sums).pass("pieces", pieces);
    admit.pass("factors", call.outputs[1].address).pass("norm", call.outputs[2].address);
    admit.pass("batches_per_step", batches_per_step).pass_float("max_norm", static_cast<float>(max_norm));
    for (const char* number : Admission::checked) workspace.guard(admit, Admission::refusal(number, "{}"));
    launches.push_back(admit);
    return launches;
}

std::vector<Launch> dispatch_update(const Call& call, Workspace& workspace) {
    const std::size_t moments = call.outputs.size() - 1;
    const Size count = call.inputs[0].count();
    std::vector<Operand> flat;
    for (const Operand& x : std::span(call.inputs).first(moments + 2))
        flat.push_back(dense_operand({f32, {count}}, x.address));
    const std::int64_t lanes = row_lanes(call.device, flat);

    Launch launch = spread(call.device, "generic/training/update.cl", "update", count / lanes, lanes);
    launch.define("LANES", lanes).define("MOMENTS", static_cast<std::int64_t>(moments));
    launch.pass("parameter", flat[0].address).pass("gradient", flat.back().address);
    launch.pass("factors", call.inputs.back().address);
    for (std::size_t i = 0; i < moments; ++i) launch.pass(fmt::format("moment{}", i), flat[i + 1].address);

    const auto rule = call.attributes.as<UpdateRule>();
    const auto pass = [&](const char* name, double number) { launch.pass_float(name, static_cast<float>(number)); };
    pass("weight_decay", rule.weight_decay);
    if (moments == 1) pass("momentum", rule.momentum), launch.pass("nesterov", rule.nesterov ? 1 : 0);
    if (moments == 2) {
        // A beta itself, rounded to f32, would keep few digits of its distance from 1.
        pass("pace1", 1 - rule.beta1), pass("log_beta1", std::log(rule.beta1));
        pass("pace2", 1 - rule.beta2), pass("log_beta2", std::log(rule.beta2));
        pass("eps", rule.eps);
    }
    // It meets no faults of its own, but must see those of earlier steps.
    workspace.guard(launch, "");
    return {as_link(launch, call, workspace)};
}

}  // namespace

void add_generic_training(OpRegistry& registry) {
    add_variants(registry, {"admit_batch"}, {{Family::generic, "admit_batch", dispatch_admission}});
    for (const char* op : update_ops) add_variants(registry, {op}, {{Family::generic, "update", dispatch_update}});
}

}  // namespace quern::detail

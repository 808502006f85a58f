#include <algorithm>
#include <array>
#include <cmath>

#include "ops/src/core/definition.hpp"
#include "ops/src/core/dispatch.hpp"
#include "ops/src/defs/training/optimizer_ops.hpp"

namespace quern::detail {
namespace {

constexpr std::size_t first_gradient = 3;

/// In the order in which they are checked.
constexpr std::array admitted_numbers{"loss", "gradient", "learning rate"};

std::string refusal(std::string_view number, std::string_view batch) {
    return fmt::format("the {} is not finite in batch {}, so the parameters stay as they were", number, batch);
}

std::vector<TensorType> infer_admission(Inference& call) {
    const auto is_one = [](const TensorType& x, Type type) { return x.type == type && x.count() == 1; };
    const auto& inputs = call.inputs;
    if (inputs.size() <= first_gradient || !is_one(inputs[0], i64))
        throw GraphError("it needs a count of batches, a loss, a learning rate and gradients");
    for (const auto& [name, x] : {std::pair{"loss", inputs[1]}, {"learning rate", inputs[2]}})
        if (!is_one(x, f32)) fail<GraphError>("the {} is {}, but must be one f32 value", name, x.to_string());
    for (const TensorType& gradient : std::span(inputs).subspan(first_gradient))
        if (gradient.type != f32 || !gradient.count().is_constant())
            fail<GraphError>("a gradient is {}, but must be f32 of a fixed size", gradient.to_string());
    if (call.attributes.as<Admission>().batches_per_step < 1) throw GraphError("a step needs 1 or more batches");
    return {inputs[0], {f32, {StepFactor::count}}, {f32, {}}};
}

void reference_admission(const Attributes& attributes, const std::vector<HostArray>& in, std::vector<HostArray>& out) {
    const auto [batches_per_step, max_norm] = attributes.as<Admission>();
    const auto batch = static_cast<std::int64_t>(in[0].values[0]) + 1;
    double squares = 0;
    for (const HostArray& gradient : std::span(in).subspan(first_gradient))
        for (const double value : gradient.values) squares += value * value;
    const double share = 1.0 / static_cast<double>((batch - 1) % batches_per_step + 1);
    const double norm = std::sqrt(squares) * share, rate = in[2].values[0];
    const std::array numbers{in[1].values[0], norm, rate};
    for (std::size_t i = 0; i < numbers.size(); ++i)
        if (!std::isfinite(numbers[i])) throw NumericError(refusal(admitted_numbers[i], std::to_string(batch)));

    const std::int64_t step = batch % batches_per_step == 0 ? batch / batches_per_step : 0;
    out[0].values = {static_cast<double>(batch)};
    out[1].values = {share * std::min(1.0, max_norm / (norm + 1e-6)), rate, static_cast<double>(step), 0};
    out[2].values = {norm};
}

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
    const auto gradients = std::span(call.inputs).subspan(first_gradient);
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
    for (const char* number : admitted_numbers) workspace.guard(admit, refusal(number, "{}"));
    launches.push_back(admit);
    return launches;
}

}  // namespace

OpDefinition define_admit_batch() {
    return {.name = "admit_batch",
            .infer = infer_admission,
            .reference = reference_admission,
            .variants = {{Family::generic, "admit_batch", dispatch_admission}},
            .access = [](const Attributes&, std::size_t) { return Access::dense; },
            .updated_inputs = 1,
            .internal = true};
}

}  // namespace quern::detail

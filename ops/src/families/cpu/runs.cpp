#include "ops/src/families/cpu/runs.hpp"

#include "ops/src/core/dispatch.hpp"

namespace quern::detail {
namespace {

constexpr std::int64_t least_run_values = 32;

}  // namespace

bool suits_cpu_runs(const Capabilities& device, const Operand& x) {
    return device.family == Family::cpu && device.kind == DeviceKind::cpu && x.rank() > 0 && x.strides.back() == 1 &&
           x.shape.back().max() >= least_run_values;
}

Launch cpu_fill_launch(const Capabilities& device, std::string file, std::string function, const Operand& y) {
    Launch launch = spread(device, std::move(file), std::move(function), count_of(y.shape));
    pass_rows(launch, "y", y);
    launch.pass("columns", y.shape.back());
    return launch;
}

Launch cpu_rows_launch(const Call& call, std::string file, std::string function) {
    const Shape& shape = call.inputs[0].shape;
    Launch launch = spread(call.device, std::move(file), std::move(function), rows_of(shape), shape.back().max());
    pass_rows(launch, "x", call.inputs[0]);
    pass_tensor(launch, "y", call.outputs[0]);
    launch.pass("columns", shape.back());
    return launch;
}

std::string declines_cpu_rows(const Call& call) {
    const Operand& x = call.inputs[0];
    if (!suits_cpu_runs(call.device, x)) return "is for a CPU's longer rows";
    // The generic kernels cut such a row among the cores.
    const bool leaves_cores_idle =
        x.shape.back().max() > 65536 && rows_of(x.shape).max() < 4 * call.device.compute_units;
    return leaves_cores_idle ? "is for shorter rows, or more of them" : "";
}

}  // namespace quern::detail

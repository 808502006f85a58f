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

std::optional<Launch> cpu_fill_launch(const Capabilities& device, const std::string& kernel, const Operand& y) {
    if (!suits_cpu_runs(device, y)) return {};
    Launch launch = spread(device, "cpu/" + kernel + ".cl", kernel + "_runs", count_of(y.shape));
    pass_rows(launch, "y", y);
    return launch.pass("columns", y.shape.back());
}

}  // namespace quern::detail

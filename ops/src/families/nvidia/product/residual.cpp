// A mat-vec that first adds a branch's norm to the residual. See kernels/nvidia/product/residual.cl.
#include "ops/src/core/inputs.hpp"
#include "ops/src/defs/product/residual_and_product.hpp"
#include "ops/src/families/nvidia/product/common.hpp"

namespace quern::detail::nvidia {
namespace {

std::string residual_declines(const Call& call) {
    if (auto reason = matvec_variant().declines(call); !reason.empty()) return reason;
    // An item holds its parts of the branch, the residual and a gain at once.
    constexpr std::int64_t most_columns = 8192;
    const Size& columns = call.inputs[0].shape.back();
    if (columns.value() > most_columns) return fmt::format("is for at most {} columns", most_columns);
    return columns.is_multiple_of(4) ? "" : "needs a multiple of 4 columns";
}

std::vector<Launch> matvec_of_residual(const Call& call, Workspace& workspace) {
    const auto form = call.attributes.as<ResidualAndProductAttributes>();
    const auto in = named_inputs<ResidualAndProductInputs>(form, call.inputs);
    std::vector<Launch> launches = matvec_variant().dispatch(call, workspace);
    Launch& launch = launches.back();
    launch.local_bytes += 4 * link_warps + 16;
    launch.define("HAS_RESIDUAL", 1).define("KEEPS_SUM", form.keeps_sum).pass("residual", in.residual->address);
    launch.pass_float("branch_eps", form.branch_norm.eps).pass_float("sum_factor", form.branch_norm.sum_factor);
    if (form.branch_norm.gain) pass_tensor(launch, "branch_gain", *in.branch_gain);
    if (form.keeps_sum) launch.pass("sum", call.outputs.back().address);
    if (!has_aligned_rows(*in.residual, 4) || (form.branch_norm.gain && !has_aligned_rows(*in.branch_gain, 4)))
        launch.define("ALIGNED_X", 0);
    return launches;
}

}  // namespace

Variant residual_variant() { return {Family::nvidia, "matvec", matvec_of_residual, residual_declines}; }

}  // namespace quern::detail::nvidia

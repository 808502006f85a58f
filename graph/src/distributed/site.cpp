#include "graph/src/distributed/site.hpp"

#include "graph/src/compile/fit.hpp"
#include "graph/src/entry/compile.hpp"
#include "graph/src/plan/planner.hpp"
#include "runtime/src/memory/tensor_storage.hpp"

namespace quern::detail {

PlannerSettings LocalSite::settings() const { return settings_on(device_, plan_options_of(options_)); }

Site::Facts LocalSite::facts() {
    return {device_.name(), device_.capabilities().memory_bytes, device_.capabilities().max_allocation_bytes};
}

std::int64_t LocalSite::adopt(const Flow& flow, std::int64_t /*buffer_bytes*/) {
    flow_ = &flow;
    return free_bytes(device_, flow.graph(), flow.residents());
}

MemoryUse LocalSite::estimate(const Assignment& sites) {
    std::vector<Blueprint> blueprints;
    for (const Piece& piece : flow_->pieces(sites))
        if (piece.site == number_) blueprints.push_back(Planner(settings()).plan(piece.graph, piece.outputs));
    // What is too large for the whole device is better reported as that.
    const MemoryUse use = memory_of(blueprints);
    if (use.total() <= device_.capabilities().memory_bytes)
        for (const Blueprint& blueprint : blueprints) check_buffer_sizes(blueprint);
    return use;
}

std::unique_ptr<Stage> LocalSite::build(const Piece& piece) {
    for (const int value : piece.residents)
        if (const auto& state = piece.graph.values[value].state) TensorStorage::of(*state).move_to(device_);
    Executable executable = build_checked(piece.graph, piece.outputs, device_, settings(), options_.on_progress);
    return std::make_unique<LocalStage>(
        std::make_unique<DevicePlan>(std::move(executable), options_.debug, piece.crossing));
}

}  // namespace quern::detail

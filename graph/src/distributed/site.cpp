#include "graph/src/distributed/site.hpp"

#include "graph/src/entry/compile.hpp"
#include "graph/src/compile/fit.hpp"
#include "runtime/src/memory/tensor_storage.hpp"

namespace quern::detail {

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
        if (piece.site == number_)
            blueprints.push_back(plan_on(device_, piece.graph, piece.outputs, settings_on(device_, options_)));
    // What is too large for the whole device is better reported as that.
    const MemoryUse use = memory_of(blueprints);
    if (use.total() <= device_.capabilities().memory_bytes)
        for (const Blueprint& blueprint : blueprints) check_buffer_sizes(blueprint);
    return use;
}

std::unique_ptr<Stage> LocalSite::build(const Piece& piece) {
    for (const int value : piece.residents)
        if (const auto& state = piece.graph.values[value].state) state->storage().move_to(device_);
    PlannerSettings settings = settings_on(device_, options_);
    settings.crossing = {piece.crossing.begin(), piece.crossing.end()};
    return std::make_unique<LocalStage>(
        build_on(device_, piece.graph, piece.outputs, std::move(settings), options_.on_progress));
}

}  // namespace quern::detail

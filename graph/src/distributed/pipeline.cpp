#include "graph/src/distributed/pipeline.hpp"

#include <algorithm>
#include <utility>

#include "graph/src/plan/planner.hpp"
#include "runtime/src/base/fail.hpp"
#include "runtime/src/base/text.hpp"
#include "runtime/src/memory/host_data.hpp"

namespace quern::detail {
namespace {

/// How long a stage keeps the caller's thread when it begins, from the shortest on.
enum class Hold : std::uint8_t { none, for_a_message, for_host_steps };

/// A stage must not find a symbol missing after those before it have written to state.
std::vector<Symbol> symbols_used_by(const GraphData& graph) {
    std::map<std::uint64_t, Symbol> used;
    const auto note = [&](std::span<const Size> sizes) {
        for (const Size& size : sizes)
            for (const Symbol& symbol : symbols_in(size)) used.emplace(symbol.id, symbol);
    };
    for (const Node& node : graph.nodes) {
        for (const int output : node.outputs) note(graph.values[output].type.shape);
        for (const auto& [name, field] : node.attributes.entries) {
            if (const auto* size = std::get_if<Size>(&field)) note({size, 1});
            if (const auto* shape = std::get_if<Shape>(&field)) note(*shape);
        }
    }
    std::vector<Symbol> symbols;
    symbols.reserve(used.size());
    for (const auto& [id, symbol] : used) symbols.push_back(symbol);
    return symbols;
}

std::size_t last_stage_to_cancel(const std::vector<Piece>& pieces) {
    const auto commits = [](const Piece& piece) { return std::ranges::any_of(piece.graph.nodes, commits_run); };
    return std::ranges::find_if(pieces, commits) - pieces.begin();
}

}  // namespace

Pipeline::Pipeline(const Flow& flow, const std::vector<Piece>& pieces, std::vector<std::unique_ptr<Stage>> stages,
                   MemoryUse memory)
    : values_(flow.graph().values),
      results_(flow.results()),
      demands_{{}, {}, symbols_used_by(flow.graph()), requirements_of(flow.graph())},
      memory_(memory),
      last_to_cancel_(last_stage_to_cancel(pieces)) {
    std::set<int> states;
    for (std::size_t stage = 0; stage < pieces.size(); ++stage) {
        const Piece& piece = pieces[stage];
        members_.push_back({std::move(stages[stage]), piece.inputs, piece.outputs});
        starting_order_.push_back(std::ssize(starting_order_));
        for (const int value : piece.outputs) sources_[value] = stage;
        for (const int value : piece.inputs) takers_[value].push_back(stage);
        for (const int value : piece.residents) {
            if (values_[value].state && !states.insert(value).second) shares_state_ = true;
        }
    }
    demands_.states.assign(states.begin(), states.end());
    for (const auto& [output, value] : results_) delivered_.insert(value);
    for (const auto& [value, takers] : takers_)
        if (is_input(value)) demands_.inputs.push_back(value);
    std::ranges::stable_sort(starting_order_, {}, [this](std::int64_t stage) {
        const DevicePlan* plan = members_[stage].stage->local();
        if (plan == nullptr) return Hold::for_a_message;
        return plan->has_host_steps() ? Hold::for_host_steps : Hold::none;
    });
}

void Pipeline::write_input(int value, HostData values) {
    const Type type = values_[value].type.type;
    const auto bytes = std::make_shared<std::vector<std::byte>>(bytes_of(type, count_as("the input", type, values)));
    store_host_data(type, values, bytes->data());
    inputs_[value] = bytes;
}

void Pipeline::bind(int value, const Tensor& tensor) {
    if (!is_input(value)) value = results_.at(value);
    for (const std::size_t stage : is_input(value) ? takers_.at(value) : std::vector{sources_.at(value)}) {
        Member& member = members_[stage];
        DevicePlan* plan = member.stage->local();
        if (plan == nullptr) continue;
        member.given.erase(value);
        if (plan->device() == tensor.device()) {
            plan->bind(value, tensor);
            member.bound.insert(value);
        } else if (member.bound.contains(value)) {
            // It must let go of the tensor that was bound before.
            plan->bind(value, Tensor(plan->device(), tensor.type(), {values_[value].type.count().max()}));
            member.bound.erase(value);
        }
    }
    bound_.insert_or_assign(value, tensor);
}

void Pipeline::read_output(int value, std::int64_t count, HostSpace values) {
    const Type type = values_[value].type.type;
    if (const auto& weight = values_[value].weight) return load_host_data(type, weight->bytes().data(), values);
    const int result = results_.at(value);
    if (landed_.contains(result)) return load_host_data(type, landed_.at(result)->data(), values);
    members_[sources_.at(result)].stage->local()->read_output(result, count, values);
}

std::string Pipeline::explain() const {
    std::string text;
    for (std::size_t stage = 0; stage < members_.size(); ++stage) {
        std::vector<std::string> arrivals;
        for (const int value : members_[stage].inputs)
            if (!is_input(value))
                arrivals.push_back(
                    fmt::format("{} from stage {} {}", values_[value].type.to_string(), sources_.at(value),
                                is_direct(sources_.at(value), stage, false) ? "directly" : "through the host"));
        text += fmt::format("Stage {}{}{}\n{}", stage, arrivals.empty() ? "" : " takes ", join(arrivals, ", "),
                            members_[stage].stage->explain());
    }
    return text;
}

void Pipeline::start_profiling() {
    std::vector<DevicePlan*> started;
    try {
        for (const Member& member : members_)
            if (DevicePlan* plan = member.stage->local()) plan->start_profiling(), started.push_back(plan);
    } catch (const DeviceError&) {
        // Direct copies would not wait for a stage that has moved to a queue of its own.
        if (!profiling_)
            for (DevicePlan* plan : started) plan->stop_profiling();
        throw;
    }
    profiling_ = true;
}

Profile Pipeline::stop_profiling() {
    if (!std::exchange(profiling_, false)) throw ArgumentError("the plan is not being profiled");
    Profile profile;
    for (std::int64_t stage = 0; stage < std::ssize(members_); ++stage) {
        DevicePlan* plan = members_[stage].stage->local();
        if (plan == nullptr) continue;
        for (ProfileRecord& record : plan->stop_profiling().records)
            profile.records.emplace_back(std::move(record)).stage = stage;
    }
    std::ranges::stable_sort(profile.records, {}, &ProfileRecord::run);
    return profile;
}

}  // namespace quern::detail

#include "graph/src/run/recording.hpp"

#include <algorithm>

#include "quern/error.hpp"
#include "runtime/src/base/logging.hpp"

namespace quern::detail {

std::vector<Recording> Recording::all_in(std::span<ReadyStep> steps) {
    std::vector<Recording> recordings;
    for (std::size_t first = 0, end = 0; first < steps.size(); first = ++end) {
        while (end < steps.size() && steps[end].kernel) ++end;
        if (end - first > 1) recordings.push_back({first, steps.subspan(first, end - first)});
    }
    return recordings;
}

void Recording::record(const Queue& queue, std::span<const std::int64_t> values) {
    commands_ = std::make_unique<CommandBuffer>(queue);
    for (ReadyStep& step : steps_) {
        step.patch(values);
        commands_->record(*step.kernel, values[step.groups], step.group_size, step.patches.size());
    }
    commands_->end_recording();
    log(LogLevel::debug, "recorded {} steps in a command buffer", steps_.size());
}

void Recording::update(std::span<const std::int64_t> values) {
    for (std::size_t launch = 0; launch < steps_.size(); ++launch) {
        const ReadyStep& step = steps_[launch];
        if (values[step.groups] != values_[step.groups]) commands_->set_groups(launch, values[step.groups]);
        for (const auto& [argument, size, wide, base, bound] : step.patches)
            if (values[size] != values_[size]) commands_->set_argument(launch, argument, base + values[size], wide);
    }
}

bool Recording::launch(const Queue& queue, std::span<const std::int64_t> values) {
    // A recorded launch cannot be left out, and not every driver takes one with no groups.
    if (refused_ || std::ranges::any_of(steps_, [&](const ReadyStep& step) { return values[step.groups] == 0; }))
        return false;
    try {
        commands_ ? update(values) : record(queue, values);
        values_.assign(values.begin(), values.end());
        commands_->replay();
        return true;
    } catch (const DeviceError& error) {
        log(LogLevel::info, "{} steps will be launched one by one: {}", steps_.size(), error.what());
        commands_.reset();
        refused_ = true;
        return false;
    }
}

}  // namespace quern::detail

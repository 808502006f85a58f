#pragma once

#include "graph/src/run/host_step.hpp"

namespace quern::detail {

/// Looks at the results of one run, task by task, as `DebugOptions` asks.
class Debugger {
public:
    Debugger(const DebugOptions& options, Precision precision, const Device& device, const HostView& host)
        : options_(options), precision_(precision), device_(device), host_(host) {}

    /// To be called before each step, and after the last with their number.
    void reach(std::size_t step);

private:
    void check_for_nan(const Task& task, const std::vector<HostArray>& outputs) const;
    void check_against_reference(const Task& task, const std::vector<HostArray>& outputs) const;
    void show_values(std::size_t tasks_done);

    const DebugOptions& options_;
    Precision precision_;
    const Device& device_;
    HostView host_;
    /// As they were before the task that is running. Only those that a check will need are read.
    std::vector<HostArray> inputs_;
    std::size_t next_watch_ = 0;
};

}  // namespace quern::detail

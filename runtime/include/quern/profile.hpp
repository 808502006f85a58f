#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace quern {

/// One execution of one step. Times are nanoseconds since profiling began.
struct ProfileRecord {
    /// The run, counted from the start of profiling, and the step's number in `Plan::explain`.
    std::int64_t run = 0;
    std::int64_t step = 0;
    /// The step's fused ops, its variant, its kernel's name, and the types and shapes of its operands.
    std::string ops{}, variant{}, kernel{}, shapes{};
    /// The launch's work-groups, and the items in each.
    std::int64_t groups = 0;
    std::int64_t group_size = 0;
    /// The bytes that the step must read and write, and the arithmetic that it must do.
    double bytes = 0;
    double flops = 0;
    /// When the host began and finished handing the step to the driver.
    std::int64_t host_began = 0;
    std::int64_t host_ended = 0;
    /// As the driver reports them. Without OpenCL 2.0, `completed` equals `ended`.
    std::int64_t queued = 0;
    std::int64_t submitted = 0;
    std::int64_t started = 0;
    std::int64_t ended = 0;
    std::int64_t completed = 0;
    /// In a plan for several devices, the stage among whose steps `step` counts.
    std::int64_t stage = 0;
};

/// What a plan's steps cost.
struct Profile {
    /// One for each step of each run.
    std::vector<ProfileRecord> records{};

    /// A table of the costliest kinds of step.
    std::string summary(std::size_t lines = 15) const;
    /// Writes one line for each record.
    void save_csv(const std::filesystem::path& path) const;
    /// Writes a Chrome trace, with a host track and a device track for each stage.
    void save_trace(const std::filesystem::path& path) const;
};

}  // namespace quern

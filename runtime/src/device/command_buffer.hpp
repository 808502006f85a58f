#pragma once

#include "runtime/src/device/context.hpp"

namespace quern::detail {

/// Launches that are recorded once and queued with one call, by cl_khr_command_buffer. Between two replays, their
/// numbers of groups and their integer arguments can change. Everything throws a DeviceError if the driver refuses.
class CommandBuffer {
public:
    /// Whether the queue's device has a version of the extension whose entry points are known.
    static bool is_available(const Queue& queue);

    explicit CommandBuffer(const Queue& queue);
    CommandBuffer(const CommandBuffer&) = delete;
    CommandBuffer& operator=(const CommandBuffer&) = delete;
    ~CommandBuffer();

    /// Adds a launch after the others, with the arguments that the kernel has now. Launches are numbered from zero.
    void record(const Kernel& kernel, std::int64_t groups, std::int64_t group_size, std::size_t changing_arguments);
    void end_recording();

    /// These take effect at the next replay, and allocate nothing. Each argument may be set once before it.
    void set_groups(std::size_t launch, std::int64_t groups);
    void set_argument(std::size_t launch, std::size_t index, std::int64_t value, bool wide);
    /// The last replay must have ended.
    void replay();

private:
    struct Parts;
    std::unique_ptr<Parts> parts_;
};

}  // namespace quern::detail

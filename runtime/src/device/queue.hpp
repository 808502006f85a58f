// A queue, and the buffers, kernels and events of its commands.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

// opencl.hpp says why this is not `cl`.
namespace quern_cl {
class Buffer;
class CommandQueue;
class Context;
class Device;
class Event;
class Kernel;
class Program;
}  // namespace quern_cl
namespace cl = quern_cl;

namespace quern::detail {

using Buffer = std::shared_ptr<cl::Buffer>;
using Program = std::shared_ptr<cl::Program>;

/// A place in device memory. Every allocation starts at a multiple of `alignment`.
struct Region {
    static constexpr std::int64_t alignment = 256;
    Buffer buffer;
    std::int64_t offset = 0;

    Region operator+(std::int64_t bytes) const { return {buffer, offset + bytes}; }
};

/// The end of a command in a queue.
class Event {
public:
    /// In nanoseconds of the device's clock.
    struct Times {
        std::int64_t queued, submitted, started, ended, completed;
    };

    Event();
    void wait() const;
    /// For a finished command of a timed queue.
    Times times() const;

private:
    friend class Queue;
    std::shared_ptr<cl::Event> event_;
};

/// A kernel with its own set of arguments.
class Kernel {
public:
    Kernel(const Program& program, const std::string& name);

    void set(std::size_t index, const Buffer& buffer);
    template <class Number>
    void set(std::size_t index, Number value) {
        set_bytes(index, &value, sizeof value);
    }
    const cl::Kernel& handle() const { return *kernel_; }

private:
    void set_bytes(std::size_t index, const void* value, std::size_t size);
    std::shared_ptr<cl::Kernel> kernel_;
};

/// Runs commands in the order that they were given. Empty commands are dropped.
class Queue {
public:
    enum class Wait : bool { no, yes };

    Queue(const cl::Context& context, const cl::Device& device, bool timed);
    explicit Queue(const cl::CommandQueue& queue);

    void write(const Region& to, std::span<const std::byte> bytes, Wait wait = Wait::yes) const;
    void read(const Region& from, std::span<std::byte> bytes) const;
    void clear(const Region& region, std::int64_t bytes) const;
    void copy(const Region& from, const Region& to, std::int64_t bytes, Event* event = nullptr) const;
    void launch(const Kernel& kernel, std::int64_t groups, std::int64_t group_size, Event* event = nullptr) const;
    /// Sends what is queued to the device, and marks its end.
    Event flush() const;
    /// Holds later commands back until what `other`, of the same OpenCL context, has now is done. The host goes on.
    void wait_for(const Queue& other) const;
    void finish() const;
    const cl::CommandQueue& handle() const { return *queue_; }

private:
    std::shared_ptr<cl::CommandQueue> queue_;
};

}  // namespace quern::detail

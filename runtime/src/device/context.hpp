#pragma once

#include <atomic>
#include <filesystem>
#include <memory>
#include <mutex>
#include <span>

#include "quern/capabilities.hpp"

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

class ProgramCache;
class WeightStore;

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

/// What stands behind a `Device`. It asks the driver for a context only when one is needed, so listing devices is
/// cheap.
class Context {
public:
    Context(const cl::Device& device, Capabilities capabilities, std::filesystem::path cache_directory);
    /// Works in an app's queue and its context.
    Context(const cl::CommandQueue& queue, Capabilities capabilities, std::filesystem::path cache_directory);
    ~Context();
    Context(const Context&) = delete;
    Context& operator=(const Context&) = delete;

    const Capabilities& capabilities() const { return capabilities_; }
    const cl::Device& handle() const;
    /// Empty if nothing is kept on disk.
    const std::filesystem::path& cache_directory() const { return cache_directory_; }

    /// Shared by all tensors and plans of the device, which orders their work.
    const Queue& queue();
    Queue make_timed_queue();
    ProgramCache& programs();
    WeightStore& weights();

    /// Gives the devices of each platform one OpenCL context, as far as they have none yet.
    static void open_together(std::span<Context* const> devices);
    /// Whether the two can use each other's buffers and events.
    bool is_open_with(Context& other);

    /// The bytes of the buffers from `allocate` that still live.
    std::int64_t allocated_bytes() const { return *allocated_bytes_; }
    /// `purpose` names the memory in errors.
    Buffer allocate(std::int64_t bytes, std::string_view purpose);
    /// Host memory that the device can copy from and to without a staging copy.
    std::shared_ptr<std::byte> allocate_pinned(std::int64_t bytes);

private:
    struct Opened;
    Opened& opened();
    bool is_open();

    std::unique_ptr<cl::Device> device_;
    Capabilities capabilities_;
    std::filesystem::path cache_directory_;
    /// Buffers may outlive the context.
    std::shared_ptr<std::atomic<std::int64_t>> allocated_bytes_ = std::make_shared<std::atomic<std::int64_t>>(0);
    std::mutex opening_;
    std::unique_ptr<Opened> opened_;
    std::unique_ptr<WeightStore> weights_;
};

}  // namespace quern::detail

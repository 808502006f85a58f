#include "runtime/src/device/queue.hpp"

#include <algorithm>

#include "runtime/src/device/opencl.hpp"

namespace quern::detail {

Event::Event() : event_(std::make_shared<cl::Event>()) {}

void Event::wait() const { check(event_->wait(), "waiting for the device"); }

Event::Times Event::times() const {
    const auto time = [&](cl_profiling_info name) {
        cl_ulong value = 0;
        check(event_->getProfilingInfo(name, &value), "reading a command's times");
        return static_cast<std::int64_t>(value);
    };
    Times times{time(CL_PROFILING_COMMAND_QUEUED), time(CL_PROFILING_COMMAND_SUBMIT), time(CL_PROFILING_COMMAND_START),
                time(CL_PROFILING_COMMAND_END), 0};
    constexpr cl_profiling_info command_complete = 0x1284;  // OpenCL 2.0
    cl_ulong completed = 0;
    const bool known = event_->getProfilingInfo(command_complete, &completed) == CL_SUCCESS;
    times.completed = std::max(times.ended, known ? static_cast<std::int64_t>(completed) : 0);
    return times;
}

Kernel::Kernel(const Program& program, const std::string& name) {
    cl_int status = CL_SUCCESS;
    kernel_ = std::make_shared<cl::Kernel>(*program, name.c_str(), &status);
    check(status, "creating a kernel");
}

void Kernel::set(std::size_t index, const Buffer& buffer) {
    check(kernel_->setArg(index, *buffer), "binding a buffer");
}

void Kernel::set_bytes(std::size_t index, const void* value, std::size_t size) {
    check(kernel_->setArg(index, size, value), "binding an argument");
}

Queue::Queue(const cl::Context& context, const cl::Device& device, bool timed) {
    cl_int status = CL_SUCCESS;
    queue_ = std::make_shared<cl::CommandQueue>(context, device, timed ? CL_QUEUE_PROFILING_ENABLE : 0, &status);
    check(status, "creating a queue");
}

Queue::Queue(const cl::CommandQueue& queue) : queue_(std::make_shared<cl::CommandQueue>(queue)) {}

void Queue::write(const Region& to, std::span<const std::byte> bytes, Wait wait) const {
    if (bytes.empty()) return;
    const cl_bool blocking = wait == Wait::yes ? CL_TRUE : CL_FALSE;
    check(queue_->enqueueWriteBuffer(*to.buffer, blocking, to.offset, bytes.size(), bytes.data()),
          "writing to the device");
}

void Queue::read(const Region& from, std::span<std::byte> bytes) const {
    if (bytes.empty()) return;
    cl::Event end;
    check(queue_->enqueueReadBuffer(*from.buffer, CL_TRUE, from.offset, bytes.size(), bytes.data(), nullptr, &end),
          "reading from the device");
    // The call also succeeds if the command is terminated, as it may be after a kernel that the device gave up on.
    check(std::min(ask<CL_EVENT_COMMAND_EXECUTION_STATUS>(end), CL_COMPLETE), "the device's work");
}

void Queue::clear(const Region& region, std::int64_t bytes) const {
    if (bytes == 0) return;
    // Drivers fill faster with a wide pattern.
    const bool aligned = (region.offset | bytes) % sizeof(cl_uint4) == 0;
    check(aligned ? queue_->enqueueFillBuffer(*region.buffer, cl_uint4{}, region.offset, bytes)
                  : queue_->enqueueFillBuffer(*region.buffer, cl_uchar{}, region.offset, bytes),
          "clearing device memory");
}

void Queue::copy(const Region& from, const Region& to, std::int64_t bytes, Event* event) const {
    if (bytes == 0) return;
    check(queue_->enqueueCopyBuffer(*from.buffer, *to.buffer, from.offset, to.offset, bytes, nullptr,
                                    event != nullptr ? event->event_.get() : nullptr),
          "copying on the device");
}

void Queue::launch(const Kernel& kernel, std::int64_t groups, std::int64_t group_size, Event* event) const {
    if (groups == 0) return;
    check(queue_->enqueueNDRangeKernel(kernel.handle(), cl::NullRange, cl::NDRange(groups * group_size),
                                       cl::NDRange(group_size), nullptr,
                                       event != nullptr ? event->event_.get() : nullptr),
          "launching a kernel");
}

Event Queue::flush() const {
    Event event;
    check(queue_->enqueueMarkerWithWaitList(nullptr, event.event_.get()), "marking the queue");
    check(queue_->flush(), "flushing the queue");
    return event;
}

void Queue::wait_for(const Queue& other) const {
    const std::vector<cl::Event> events{*other.flush().event_};
    check(queue_->enqueueBarrierWithWaitList(&events), "waiting for another device");
}

void Queue::finish() const { check(queue_->finish(), "waiting for the device"); }

}  // namespace quern::detail

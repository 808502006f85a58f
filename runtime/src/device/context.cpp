#include "runtime/src/device/context.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "runtime/src/base/fail.hpp"
#include "runtime/src/base/text.hpp"
#include "runtime/src/device/opencl.hpp"
#include "runtime/src/device/program_cache.hpp"
#include "runtime/src/memory/weight_store.hpp"
#include "runtime/src/os/fork.hpp"
#include "runtime/src/os/os.hpp"

namespace quern::detail {
namespace {

std::string_view name_of_status(cl_int status) {
    switch (status) {
#define QUERN_STATUS(name) \
    case name:             \
        return #name;
        QUERN_STATUS(CL_DEVICE_NOT_AVAILABLE)
        QUERN_STATUS(CL_COMPILER_NOT_AVAILABLE)
        QUERN_STATUS(CL_MEM_OBJECT_ALLOCATION_FAILURE)
        QUERN_STATUS(CL_OUT_OF_RESOURCES)
        QUERN_STATUS(CL_OUT_OF_HOST_MEMORY)
        QUERN_STATUS(CL_PROFILING_INFO_NOT_AVAILABLE)
        QUERN_STATUS(CL_IMAGE_FORMAT_NOT_SUPPORTED)
        QUERN_STATUS(CL_MAP_FAILURE)
        QUERN_STATUS(CL_MISALIGNED_SUB_BUFFER_OFFSET)
        QUERN_STATUS(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
        QUERN_STATUS(CL_INVALID_VALUE)
        QUERN_STATUS(CL_INVALID_DEVICE)
        QUERN_STATUS(CL_INVALID_CONTEXT)
        QUERN_STATUS(CL_INVALID_COMMAND_QUEUE)
        QUERN_STATUS(CL_INVALID_MEM_OBJECT)
        QUERN_STATUS(CL_INVALID_KERNEL_NAME)
        QUERN_STATUS(CL_INVALID_KERNEL_ARGS)
        QUERN_STATUS(CL_INVALID_WORK_GROUP_SIZE)
        QUERN_STATUS(CL_INVALID_GLOBAL_WORK_SIZE)
        QUERN_STATUS(CL_INVALID_BUFFER_SIZE)
        QUERN_STATUS(CL_INVALID_OPERATION)
#undef QUERN_STATUS
        default:
            return "an OpenCL error";
    }
}

/// Without a platform among its properties, a context may be made on any.
cl::Context make_context(const std::vector<cl::Device>& devices, cl_int& status) {
    const std::array<cl_context_properties, 3> properties{
        CL_CONTEXT_PLATFORM, reinterpret_cast<cl_context_properties>(platform_of(devices.front())()), 0};
    return {devices, properties.data(), nullptr, nullptr, &status};
}

}  // namespace

void check(cl_int status, std::string_view action) {
    if (status == CL_SUCCESS) return;
    const std::string message = fmt::format("{} failed with {} ({})", action, name_of_status(status), status);
    if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY) throw OutOfMemoryError(message);
    throw DeviceError(message);
}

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

struct Context::Opened {
    Opened(const cl::Context& context, Queue queue, const Context& owner)
        : context(context),
          queue(std::move(queue)),
          programs(context, *owner.device_, owner.capabilities(), owner.cache_directory()) {}

    cl::Context context;
    Queue queue;
    ProgramCache programs;
};

Context::Context(const cl::Device& device, Capabilities capabilities, std::filesystem::path cache_directory)
    : device_(std::make_unique<cl::Device>(device)),
      capabilities_(std::move(capabilities)),
      cache_directory_(std::move(cache_directory)),
      weights_(std::make_unique<WeightStore>(*this)) {}

Context::Context(const cl::CommandQueue& queue, Capabilities capabilities, std::filesystem::path cache_directory)
    : Context(ask<CL_QUEUE_DEVICE>(queue), std::move(capabilities), std::move(cache_directory)) {
    opened_ = std::make_unique<Opened>(ask<CL_QUEUE_CONTEXT>(queue), Queue(queue), *this);
}

Context::~Context() {
    if (opened_ && !is_forked_child()) opened_->queue.handle().finish();
}

const cl::Device& Context::handle() const {
    refuse_forked_child();
    return *device_;
}

WeightStore& Context::weights() {
    refuse_forked_child();
    return *weights_;
}

Context::Opened& Context::opened() {
    refuse_forked_child();
    const std::scoped_lock lock(opening_);
    if (!opened_) {
        cl_int status = CL_SUCCESS;
        const cl::Context context = make_context({*device_}, status);
        check(status, "opening " + capabilities_.name);
        opened_ = std::make_unique<Opened>(context, Queue(context, *device_, false), *this);
    }
    return *opened_;
}

bool Context::is_open() {
    refuse_forked_child();
    const std::scoped_lock lock(opening_);
    return opened_ != nullptr;
}

void Context::open_together(std::span<Context* const> devices) {
    // Two versions of one driver have the same name.
    std::map<cl_platform_id, std::vector<Context*>> platforms;
    for (Context* device : devices)
        if (!device->is_open()) platforms[platform_of(*device->device_)()].push_back(device);
    for (const auto& [platform, members] : platforms) {
        std::vector<cl::Device> handles;
        for (const Context* member : members)
            if (std::ranges::none_of(handles,
                                     [&](const cl::Device& known) { return known() == member->device_->get(); }))
                handles.push_back(*member->device_);
        cl_int status = CL_SUCCESS;
        const cl::Context context = make_context(handles, status);
        // A driver need not let its devices share a context. Each then opens its own.
        if (status != CL_SUCCESS) continue;
        for (Context* member : members) {
            const std::scoped_lock lock(member->opening_);
            if (!member->opened_)
                member->opened_ = std::make_unique<Opened>(context, Queue(context, *member->device_, false), *member);
        }
    }
}

bool Context::is_open_with(Context& other) { return opened().context.get() == other.opened().context.get(); }

const Queue& Context::queue() { return opened().queue; }
Queue Context::make_timed_queue() { return {opened().context, *device_, true}; }
ProgramCache& Context::programs() { return opened().programs; }

Buffer Context::allocate(std::int64_t bytes, std::string_view purpose) {
    if (bytes > capabilities_.max_allocation_bytes)
        fail<OutOfMemoryError>("{} needs {} in one piece, but {} allows {}", purpose, describe_bytes(bytes),
                               capabilities_.name, describe_bytes(capabilities_.max_allocation_bytes));
    cl_int status = CL_SUCCESS;
    constexpr cl_mem_flags allow_unrestricted_size_intel = 1 << 23;
    const bool is_large = capabilities_.plain_allocation_bytes != 0 && bytes > capabilities_.plain_allocation_bytes;
    // Qualcomm's and Arm's drivers map only such buffers without a copy. Others need no flag, or slow down with it.
    const bool maps_on_request = capabilities_.shared_memory && (capabilities_.adreno != AdrenoGeneration::none ||
                                                                 capabilities_.platform.starts_with("ARM"));
    const cl_mem_flags flags = CL_MEM_READ_WRITE | (is_large ? allow_unrestricted_size_intel : 0) |
                               (maps_on_request ? CL_MEM_ALLOC_HOST_PTR : 0);
    // OpenCL has no empty buffers.
    auto made =
        std::make_unique<cl::Buffer>(opened().context, flags, std::max(bytes, Region::alignment), nullptr, &status);
    *allocated_bytes_ += bytes;
    Buffer buffer(made.release(), [bytes, allocated = allocated_bytes_](const cl::Buffer* unused) {
        *allocated -= bytes;
        delete unused;
    });
    check(status, fmt::format("allocating {} for {}", describe_bytes(bytes), purpose));
    if (capabilities_.kind == DeviceKind::cpu && bytes >= std::int64_t{huge_page_bytes}) {
        // A CPU's buffer is mapped in place. Weights stream a tenth faster from huge pages.
        const cl::CommandQueue& commands = queue().handle();
        if (void* mapped = commands.enqueueMapBuffer(*buffer, CL_TRUE, CL_MAP_READ, 0, bytes)) {
            advise_huge_pages(mapped, bytes);
            check(commands.enqueueUnmapMemObject(*buffer, mapped), "unmapping a new buffer");
        }
    }
    return buffer;
}

std::shared_ptr<std::byte> Context::allocate_pinned(std::int64_t bytes) {
    const std::string action = fmt::format("allocating {} of host memory for transfers", describe_bytes(bytes));
    cl_int status = CL_SUCCESS;
    const cl::Buffer buffer(opened().context, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, bytes, nullptr, &status);
    check(status, action);
    const cl::CommandQueue commands = queue().handle();
    void* mapped =
        commands.enqueueMapBuffer(buffer, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, bytes, nullptr, nullptr, &status);
    check(status, action);
    return {static_cast<std::byte*>(mapped), [buffer, commands](std::byte* address) {
                if (is_forked_child()) return;
                commands.enqueueUnmapMemObject(buffer, address);
                commands.finish();
            }};
}

}  // namespace quern::detail

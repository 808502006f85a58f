// The extension is provisional, and a system's headers hold whichever draft was current, so its types are declared
// here. They are those of cl_khr_command_buffer_mutable_dispatch from 0.9.2 on. Before that, updates were a linked list
// of other structs. Only launches are recorded, since the other commands' entry points gained a parameter later.
#include "runtime/src/device/command_buffer.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "runtime/src/base/fail.hpp"
#include "runtime/src/device/opencl.hpp"

namespace quern::detail {
namespace khr {
namespace {

using Handle = void*;
using Property = cl_ulong;

constexpr cl_device_info extensions_with_version = 0x1060;
constexpr Property buffer_flags = 0x1293, mutable_buffer = 1 << 1;
constexpr Property updatable_fields = 0x12B1, global_size_field = 1 << 1, arguments_field = 1 << 3;
constexpr cl_uint dispatch_update = 0;

constexpr cl_uint version(cl_uint major, cl_uint minor, cl_uint patch) { return major << 22 | minor << 12 | patch; }

struct NamedVersion {
    cl_uint version;
    std::array<char, 64> name;
};

struct Argument {
    cl_uint index;
    std::size_t size;
    const void* value;
};

struct Update {
    Handle command = nullptr;
    cl_uint argument_count = 0, svm_argument_count = 0, exec_info_count = 0, dimensions = 0;
    const Argument *arguments = nullptr, *svm_arguments = nullptr;
    const void* exec_infos = nullptr;
    const std::size_t *global_offset = nullptr, *global_size = nullptr, *local_size = nullptr;
};

struct Functions {
    explicit Functions(const cl::Platform& platform) {
        const auto find = [&]<class Function>(Function& function, const char* name) {
            function = reinterpret_cast<Function>(clGetExtensionFunctionAddressForPlatform(platform(), name));
            if (function == nullptr) fail<DeviceError>("the driver has no {}", name);
        };
        find(create, "clCreateCommandBufferKHR");
        find(launch, "clCommandNDRangeKernelKHR");
        find(finalize, "clFinalizeCommandBufferKHR");
        find(update, "clUpdateMutableCommandsKHR");
        find(enqueue, "clEnqueueCommandBufferKHR");
        find(release, "clReleaseCommandBufferKHR");
    }

    Handle(CL_API_CALL* create)(cl_uint, const cl_command_queue*, const Property*, cl_int*) = nullptr;
    cl_int(CL_API_CALL* launch)(Handle, cl_command_queue, const Property*, cl_kernel, cl_uint, const std::size_t*,
                                const std::size_t*, const std::size_t*, cl_uint, const cl_uint*, cl_uint*,
                                Handle*) = nullptr;
    cl_int(CL_API_CALL* finalize)(Handle) = nullptr;
    cl_int(CL_API_CALL* update)(Handle, cl_uint, const cl_uint*, const void**) = nullptr;
    cl_int(CL_API_CALL* enqueue)(cl_uint, cl_command_queue*, Handle, cl_uint, const cl_event*, cl_event*) = nullptr;
    cl_int(CL_API_CALL* release)(Handle) = nullptr;
};

}  // namespace
}  // namespace khr

struct CommandBuffer::Parts {
    /// A launch, and the changes to it that the driver has yet to hear of.
    struct Command {
        khr::Update update;
        std::size_t items, group_size;
        std::vector<khr::Argument> arguments;
        std::vector<std::int64_t> values;
    };

    khr::Functions driver;
    khr::Handle buffer = nullptr;
    cl_uint last_sync_point = 0;
    std::vector<Command> commands{};
    std::vector<const void*> updates{};
    std::vector<cl_uint> update_kinds{};
};

bool CommandBuffer::is_available(const Queue& queue) {
    std::vector<khr::NamedVersion> extensions;
    const cl::Device device = ask<CL_QUEUE_DEVICE>(queue.handle());
    if (device.getInfo(khr::extensions_with_version, &extensions) != CL_SUCCESS) return false;
    const auto has = [&](std::string_view name, cl_uint least) {
        return std::ranges::any_of(extensions, [&](const khr::NamedVersion& extension) {
            return name == extension.name.data() && extension.version >= least &&
                   extension.version < khr::version(2, 0, 0);
        });
    };
    return has("cl_khr_command_buffer", khr::version(0, 9, 0)) &&
           has("cl_khr_command_buffer_mutable_dispatch", khr::version(0, 9, 2));
}

CommandBuffer::CommandBuffer(const Queue& queue) {
    const cl::Platform platform = platform_of(ask<CL_QUEUE_DEVICE>(queue.handle()));
    parts_ = std::make_unique<Parts>(Parts{khr::Functions(platform)});
    const std::array<khr::Property, 3> properties{khr::buffer_flags, khr::mutable_buffer, 0};
    cl_int status = CL_SUCCESS;
    parts_->buffer = parts_->driver.create(1, &queue.handle()(), properties.data(), &status);
    check(status, "creating a command buffer");
}

CommandBuffer::~CommandBuffer() { release_unless_forked(parts_->driver.release, parts_->buffer); }

void CommandBuffer::record(const Kernel& kernel, std::int64_t groups, std::int64_t group_size,
                           std::size_t changing_arguments) {
    const std::array<khr::Property, 3> properties{khr::updatable_fields, khr::global_size_field | khr::arguments_field,
                                                  0};
    Parts::Command command{{},
                           static_cast<std::size_t>(groups * group_size),
                           static_cast<std::size_t>(group_size),
                           std::vector<khr::Argument>(changing_arguments),
                           std::vector<std::int64_t>(changing_arguments)};
    // Not every draft orders a buffer's commands as its queue would.
    const cl_uint waits = parts_->commands.empty() ? 0 : 1, previous = parts_->last_sync_point;
    check(parts_->driver.launch(parts_->buffer, nullptr, properties.data(), kernel.handle()(), 1, nullptr,
                                &command.items, &command.group_size, waits, waits == 0 ? nullptr : &previous,
                                &parts_->last_sync_point, &command.update.command),
          "recording a launch");
    parts_->commands.push_back(std::move(command));
}

void CommandBuffer::end_recording() {
    check(parts_->driver.finalize(parts_->buffer), "finishing a command buffer");
    parts_->updates.reserve(parts_->commands.size());
    parts_->update_kinds.assign(parts_->commands.size(), khr::dispatch_update);
}

void CommandBuffer::set_groups(std::size_t launch, std::int64_t groups) {
    Parts::Command& command = parts_->commands[launch];
    command.items = groups * command.group_size;
    command.update.dimensions = 1;
    command.update.global_size = &command.items;
}

void CommandBuffer::set_argument(std::size_t launch, std::size_t index, std::int64_t value, bool wide) {
    Parts::Command& command = parts_->commands[launch];
    const cl_uint slot = command.update.argument_count++;
    std::int64_t& stored = command.values.at(slot) = value;
    const auto narrow = static_cast<std::int32_t>(value);
    if (!wide) std::memcpy(&stored, &narrow, sizeof narrow);
    command.arguments[slot] = {static_cast<cl_uint>(index), wide ? sizeof value : sizeof narrow, &stored};
    command.update.arguments = command.arguments.data();
}

void CommandBuffer::replay() {
    auto& [driver, buffer, last_sync_point, commands, updates, update_kinds] = *parts_;
    updates.clear();
    for (const Parts::Command& command : commands)
        if (command.update.argument_count != 0 || command.update.global_size != nullptr)
            updates.push_back(&command.update);
    if (!updates.empty())
        check(driver.update(buffer, updates.size(), update_kinds.data(), updates.data()), "updating a command buffer");
    for (Parts::Command& command : commands) command.update = {command.update.command};
    check(driver.enqueue(0, nullptr, buffer, 0, nullptr, nullptr), "replaying a command buffer");
}

}  // namespace quern::detail

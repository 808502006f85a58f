#include "runtime/src/device/opencl.hpp"

#include "runtime/src/base/fail.hpp"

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

}  // namespace

void check(cl_int status, std::string_view action) {
    if (status == CL_SUCCESS) return;
    const std::string message = fmt::format("{} failed with {} ({})", action, name_of_status(status), status);
    if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY) throw OutOfMemoryError(message);
    throw DeviceError(message);
}

}  // namespace quern::detail

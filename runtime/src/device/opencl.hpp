// The only place that includes OpenCL's headers.
#pragma once

#define CL_HPP_TARGET_OPENCL_VERSION 120
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/opencl.h>

#include "runtime/src/os/fork.hpp"

namespace quern::detail {

template <class Release, class Object>
cl_int release_unless_forked(Release release, Object object) {
    return is_forked_child() ? CL_SUCCESS : release(object);
}

}  // namespace quern::detail

// The C++ classes' destructors call these.
#define clReleaseDevice(object) quern::detail::release_unless_forked(clReleaseDevice, object)
#define clReleaseContext(object) quern::detail::release_unless_forked(clReleaseContext, object)
#define clReleaseCommandQueue(object) quern::detail::release_unless_forked(clReleaseCommandQueue, object)
#define clReleaseMemObject(object) quern::detail::release_unless_forked(clReleaseMemObject, object)
#define clReleaseProgram(object) quern::detail::release_unless_forked(clReleaseProgram, object)
#define clReleaseKernel(object) quern::detail::release_unless_forked(clReleaseKernel, object)
#define clReleaseEvent(object) quern::detail::release_unless_forked(clReleaseEvent, object)
// An app may use this header too, with exceptions or for another version, and the linker would keep only one copy of
// each inline function. So ours are in a namespace of their own.
#define cl quern_cl
#include <CL/opencl.hpp>
#undef cl
#undef clReleaseDevice
#undef clReleaseContext
#undef clReleaseCommandQueue
#undef clReleaseMemObject
#undef clReleaseProgram
#undef clReleaseKernel
#undef clReleaseEvent
namespace cl = quern_cl;

#include <string_view>

namespace quern::detail {

/// Throws a DeviceError or an OutOfMemoryError that starts with `action`, unless the status is success.
void check(cl_int status, std::string_view action);

/// `getInfo`, which by itself answers a failure with an empty value.
template <cl_int name, class Object>
auto ask(const Object& object) {
    cl_int status = CL_SUCCESS;
    auto answer = object.template getInfo<name>(&status);
    check(status, "asking the driver about one of its objects");
    return answer;
}

/// Newer versions of OpenCL's C++ header give a class, and older ones a handle.
inline cl::Platform platform_of(const cl::Device& device) { return cl::Platform(ask<CL_DEVICE_PLATFORM>(device)); }

}  // namespace quern::detail

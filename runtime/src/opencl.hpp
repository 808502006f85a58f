// The only place that includes OpenCL's headers.
#pragma once

#define CL_HPP_TARGET_OPENCL_VERSION 120
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
// An app may use this header too, with exceptions or for another version, and the linker would keep only one copy of
// each inline function. So ours are in a namespace of their own.
#define cl quern_cl
#include <CL/opencl.hpp>
#undef cl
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

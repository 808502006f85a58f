// For apps that use OpenCL themselves. This is the only public header that includes OpenCL's, and an app that includes
// it links to OpenCL too.
#pragma once

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 300
#endif
#include <CL/cl.h>

#include "quern/tensor.hpp"

namespace quern::opencl {

/// A device that works in the app's queue, and in that queue's context. The queue must run its commands in order, so
/// the app's commands and Quern's need no events between them. It is retained while the device lives.
Device wrap(cl_command_queue queue, const DeviceOptions& options = {});

/// A tensor over the first bytes of the app's buffer, which must be of the device's context. The buffer is retained,
/// and not cleared. Plans cannot tell that two tensors overlap, so wrap each piece of memory once.
Tensor wrap(const Device& device, cl_mem buffer, Type type, Extents shape);

/// The handles behind any device or tensor. Each is valid while its owner lives, unless the app retains it.
cl_device_id id_of(const Device& device);
cl_context context_of(const Device& device);
cl_command_queue queue_of(const Device& device);
cl_mem buffer_of(const Tensor& tensor);

}  // namespace quern::opencl

// Runs a plan in an app's own OpenCL context and queue, from one of its buffers into another.
#define CL_TARGET_OPENCL_VERSION 120

#include <fmt/ranges.h>

#include <array>
#include <quern/opencl.hpp>
#include <quern/quern.hpp>

namespace {

void check(cl_int status) {
    if (status != CL_SUCCESS) throw std::runtime_error(fmt::format("OpenCL error {}", status));
}

}  // namespace

int main() try {
    // What an app that uses OpenCL has already.
    std::array<float, 4> values{1, 2, 3, 4};
    cl_int status = CL_SUCCESS;
    cl_device_id id = quern::opencl::id_of(quern::Device::best());
    cl_context context = clCreateContext(nullptr, 1, &id, nullptr, nullptr, &status);
    check(status);
    cl_command_queue queue = clCreateCommandQueue(context, id, 0, &status);
    check(status);
    cl_mem from =
        clCreateBuffer(context, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, sizeof values, values.data(), &status);
    check(status);
    cl_mem to = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof values, nullptr, &status);
    check(status);

    quern::Graph g;
    const auto x = g.input("x", quern::f32, {4});
    const auto y = x * x;

    const quern::Device device = quern::opencl::wrap(queue);
    auto plan = quern::compile(g, {y}, device);
    plan.bind(x, quern::opencl::wrap(device, from, quern::f32, {4}));
    plan.bind(y, quern::opencl::wrap(device, to, quern::f32, {4}));
    plan.run();

    check(clEnqueueReadBuffer(queue, to, CL_TRUE, 0, sizeof values, values.data(), 0, nullptr, nullptr));
    fmt::print("{}\n", fmt::join(values, " "));
    // Quern holds references of its own.
    clReleaseMemObject(from);
    clReleaseMemObject(to);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}

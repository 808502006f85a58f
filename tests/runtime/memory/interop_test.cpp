#include "tests/support/driver.hpp"
// That sets the version of OpenCL, so it goes first.
#include <array>

#include "quern/opencl.hpp"
#include "tests/support/device.hpp"
#include "tests/support/errors.hpp"

namespace quern::test {
namespace {

using OwnedBuffer = std::shared_ptr<std::remove_pointer_t<cl_mem>>;

OwnedBuffer apps_buffer(const Device& on, cl_mem_flags flags, std::size_t bytes, void* host = nullptr) {
    cl_mem buffer = clCreateBuffer(opencl::context_of(on), flags, bytes, host, nullptr);
    REQUIRE(buffer != nullptr);
    return {buffer, clReleaseMemObject};
}

TEST_CASE("an app's buffer is a state, and outlives the app's reference", "[interop]") {
    const Driver driver;
    {
        const Device shared = opencl::wrap(opencl::queue_of(device()), {Family::generic, ""});
        CHECK(shared.name() == device().name());
        CHECK(shared.capabilities().family == Family::generic);
        CHECK(opencl::context_of(shared) == opencl::context_of(device()));
        std::array<float, 4> values{1, 2, 3, 4};
        const Tensor state = opencl::wrap(
            shared, apps_buffer(shared, CL_MEM_COPY_HOST_PTR, sizeof values, values.data()).get(), f32, {3, 1});
        Graph g;
        const Value id = g.input("id", i32, {1}), row = g.input("row", f32, {1, 1});
        set_rows(g.state(state), id, row);
        Plan plan = compile(g, {}, shared);
        plan.set(id, std::array{1});
        plan.set(row, std::array{9.F});
        plan.run();
        REQUIRE(clEnqueueReadBuffer(opencl::queue_of(shared), opencl::buffer_of(state), CL_TRUE, 0, sizeof values,
                                    values.data(), 0, nullptr, nullptr) == CL_SUCCESS);
        CHECK(values == std::array<float, 4>{1, 9, 3, 4});
    }
    CHECK(driver.buffer_references == 0);
}

TEST_CASE("queues and buffers that cannot serve are refused", "[interop][mistakes]") {
    const auto wrap = [](const OwnedBuffer& buffer) { return opencl::wrap(device(), buffer.get(), f32, {4}); };
    alignas(64) std::array<float, 5> host{};
    CHECK_ERROR(ArgumentError, "as f32[4]: it is null", wrap({}));
    CHECK_ERROR(ArgumentError, "that takes 16 bytes, but it has 12", wrap(apps_buffer(device(), 0, 12)));
    CHECK_ERROR(ArgumentError, "another context", wrap(apps_buffer(Device::find(device().name()), 0, 16)));
    CHECK_ERROR(ArgumentError, "may not read", wrap(apps_buffer(device(), CL_MEM_WRITE_ONLY, 16)));
    CHECK_ERROR(ArgumentError, "multiple of 64", wrap(apps_buffer(device(), CL_MEM_USE_HOST_PTR, 16, &host[1])));

    const Tensor read_only = wrap(apps_buffer(device(), CL_MEM_READ_ONLY, 16));
    Graph g;
    const Value y = reshape(g.input("x", f32, {2, 2}), {4});
    CHECK_ERROR(GraphError, "read-only", g.state(read_only));
    CHECK_ERROR(ArgumentError, "read-only", compile(g, {y}, device()).bind(y, read_only));

    CHECK_ERROR(ArgumentError, "null queue", opencl::wrap(nullptr));
    cl_command_queue unordered = clCreateCommandQueue(opencl::context_of(device()), opencl::id_of(device()),
                                                      CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, nullptr);
    if (unordered == nullptr) SKIP("the driver has no out-of-order queues");
    CHECK_ERROR(ArgumentError, "in order", opencl::wrap(unordered));
    clReleaseCommandQueue(unordered);
}

}  // namespace
}  // namespace quern::test

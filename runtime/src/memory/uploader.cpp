#include "runtime/src/memory/uploader.hpp"

#include "runtime/src/device/opencl.hpp"
#include "runtime/src/memory/host_data.hpp"

namespace quern::detail {

void Uploader::write(const Region& to, std::int64_t bytes, const Fill& fill) {
    if (bytes == 0) return;
    if (!context_.capabilities().shared_memory) {
        staging_.resize(bytes);
        fill(staging_);
        return context_.queue().write(to, staging_);
    }
    const cl::CommandQueue& queue = context_.queue().handle();
    cl_int status = CL_SUCCESS;
    void* mapped = queue.enqueueMapBuffer(*to.buffer, CL_TRUE, CL_MAP_WRITE_INVALIDATE_REGION, to.offset, bytes,
                                          nullptr, nullptr, &status);
    check(status, "mapping device memory");
    try {
        fill({static_cast<std::byte*>(mapped), static_cast<std::size_t>(bytes)});
    } catch (...) {
        queue.enqueueUnmapMemObject(*to.buffer, mapped);
        throw;
    }
    check(queue.enqueueUnmapMemObject(*to.buffer, mapped), "unmapping device memory");
}

void Uploader::write(const Region& to, Type stored, HostData values) {
    if (holds_stored_bytes(stored, values)) return context_.queue().write(to, values.bytes);
    write(to, bytes_of(stored, count_as("the array", stored, values)),
          [&](std::span<std::byte> bytes) { store_host_data(stored, values, bytes.data()); });
}

}  // namespace quern::detail

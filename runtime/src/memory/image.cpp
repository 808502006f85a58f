#include "runtime/src/memory/image.hpp"

#include <algorithm>
#include <limits>

#include "runtime/src/base/fail.hpp"
#include "runtime/src/device/opencl.hpp"

namespace quern::detail {
namespace {

cl::ImageFormat pixel_format(Type channel) {
    if (channel == i32) return {CL_RGBA, CL_UNSIGNED_INT32};
    if (channel == f16) return {CL_RGBA, CL_HALF_FLOAT};
    if (channel == f32) return {CL_RGBA, CL_FLOAT};
    fail<ArgumentError>("an image's channels are i32, f16 or f32, not {}", name_of(channel));
}

Buffer sub_buffer(const Region& region, std::int64_t bytes) {
    const cl_buffer_region part{static_cast<std::size_t>(region.offset), static_cast<std::size_t>(bytes)};
    cl_int status = CL_SUCCESS;
    auto buffer = std::make_shared<cl::Buffer>(
        region.buffer->createSubBuffer(CL_MEM_READ_ONLY, CL_BUFFER_CREATE_TYPE_REGION, &part, &status));
    check(status, "creating a sub-buffer for an image");
    return buffer;
}

}  // namespace

BufferImage::BufferImage(const Region& region, std::int64_t bytes, Type channel, const Capabilities& device)
    : base_(region.buffer) {
    const cl::ImageFormat format = pixel_format(channel);
    const std::int64_t pixel_bytes = bytes_of(channel, 4);
    if (region.offset % pixel_bytes != 0 || bytes % pixel_bytes != 0 || bytes <= 0)
        fail<ArgumentError>("an image takes whole pixels of {} bytes, not {} bytes at offset {}", pixel_bytes, bytes,
                            region.offset);
    const auto most_pixels =
        std::min<std::int64_t>(device.image_buffer_pixels, std::numeric_limits<std::int32_t>::max());
    const auto pixels_after = [&](std::int64_t lead) { return (lead + bytes) / pixel_bytes; };
    const bool from_start = pixels_after(region.offset) <= most_pixels;
    const std::int64_t lead = from_start ? region.offset : region.offset % device.image_alignment_bytes;
    if (pixels_after(lead) > most_pixels)
        fail<DeviceError>("an image needs {} pixels, but {} allows {}", pixels_after(lead), device.name, most_pixels);

    if (!from_start) base_ = sub_buffer({region.buffer, region.offset - lead}, lead + bytes);
    first_pixel_ = static_cast<std::int32_t>(lead / pixel_bytes);
    cl_int status = CL_SUCCESS;
    image_ = std::make_shared<cl::Image1DBuffer>(ask<CL_MEM_CONTEXT>(*base_), CL_MEM_READ_ONLY, format,
                                                 pixels_after(lead), *base_, &status);
    check(status, "creating an image");
}

void BufferImage::bind(Kernel& kernel, std::size_t index) const {
    // An image is bound by the bytes of its handle.
    kernel.set(index, reinterpret_cast<std::uintptr_t>(image_->get()));
    kernel.set(index + 1, first_pixel_);
}

}  // namespace quern::detail

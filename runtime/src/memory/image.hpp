#pragma once

#include "quern/type.hpp"
#include "runtime/src/device/context.hpp"

namespace quern_cl {
class Image1DBuffer;
}  // namespace quern_cl

namespace quern::detail {

/// Some bytes of a buffer as a read-only `image1d_buffer_t`, whose pixels are four values of i32, f16 or f32.
///
/// Not every driver can lay an image over a sub-buffer. So the image starts where the buffer does, unless it would
/// then have more pixels than the device allows.
class BufferImage {
public:
    BufferImage(const Region& region, std::int64_t bytes, Type channel, const Capabilities& device);

    /// Binds two arguments: the image, and the number of the pixel at which the region starts.
    void bind(Kernel& kernel, std::size_t index) const;

private:
    Buffer base_;
    std::shared_ptr<cl::Image1DBuffer> image_;
    std::int32_t first_pixel_ = 0;
};

}  // namespace quern::detail

#include "quern/tensor.hpp"

#include "runtime/src/base/fail.hpp"
#include "runtime/src/formats/shapes.hpp"
#include "runtime/src/memory/host_data.hpp"
#include "runtime/src/memory/tensor_storage.hpp"
#include "runtime/src/memory/uploader.hpp"
#include "runtime/src/os/fork.hpp"

namespace quern {

using namespace detail;

std::unique_lock<std::mutex> TensorStorage::locked() {
    refuse_forked_child();
    return std::unique_lock(mutex_);
}

bool TensorStorage::is_allocated() {
    const auto lock = locked();
    return buffer_ != nullptr;
}

Region TensorStorage::region(const Tensor& tensor) {
    const auto lock = locked();
    if (!buffer_) {
        Context& context = Context::of(device_);
        const std::int64_t bytes = bytes_of(tensor.type(), tensor.count());
        const Buffer buffer = context.allocate(bytes, "a tensor " + describe(tensor.type(), tensor.shape()));
        context.queue().clear({buffer}, bytes);
        buffer_ = buffer;
    }
    return {buffer_};
}

void TensorStorage::move_to(const Device& device) {
    const auto lock = locked();
    if (!buffer_) device_ = device;
}

Tensor::Tensor(Device device, Type type, Extents shape)
    : type_(type),
      shape_(std::move(shape)),
      count_(checked_count("Tensor", type_, shape_)),
      storage_(std::make_shared<TensorStorage>(std::move(device))) {}

const Device& Tensor::device() const { return storage_->device(); }

void Tensor::check_range(std::string_view action, std::int64_t first, std::int64_t count) const {
    const bool inside = first >= 0 && count >= 0 && first <= count_ - count;
    if (inside && first % block_size(type_) == 0 && count % block_size(type_) == 0) return;
    fail<ArgumentError>("cannot {} {} values from position {} of a tensor {}: {}", action, count, first,
                        describe(type_, shape_), inside ? "they are not whole blocks" : "they are not all inside it");
}

void Tensor::write(HostData values, std::int64_t first) {
    const std::int64_t count = count_as("the tensor", type_, values);
    check_range("write", first, count);
    Uploader(Context::of(device())).write(region_of(*this) + bytes_of(type_, first), type_, values);
}

void Tensor::read_into(HostSpace values, std::int64_t first) const {
    const std::int64_t count = count_as("the tensor", type_, values);
    check_range("read", first, count);
    const Region region = region_of(*this) + bytes_of(type_, first);
    if (holds_stored_bytes(type_, values)) return Context::of(device()).queue().read(region, values.bytes);
    std::vector<std::byte> bytes(bytes_of(type_, count));
    Context::of(device()).queue().read(region, bytes);
    load_host_data(type_, bytes.data(), values);
}

void Tensor::clear(std::int64_t first, std::int64_t count) {
    check_range("clear", first, count);
    Context::of(device()).queue().clear(region_of(*this) + bytes_of(type_, first), bytes_of(type_, count));
}

}  // namespace quern

#pragma once

#include "quern/tensor.hpp"
#include "runtime/src/device/context.hpp"

namespace quern::detail {

class TensorStorage {
public:
    explicit TensorStorage(Device device) : device_(std::move(device)) {}

    static TensorStorage& of(const Tensor& tensor) { return *tensor.storage_; }

    const Device& device() const { return device_; }
    /// Does nothing once the memory has been taken.
    void move_to(const Device& device);
    /// Allocates and clears the memory on the first call.
    Region region(const Tensor& tensor);
    /// Until it is, the tensor holds zeros.
    bool is_allocated();
    /// Takes an app's buffer as it is, before the first use.
    void adopt(Buffer buffer, bool read_only) { buffer_ = std::move(buffer), read_only_ = read_only; }
    /// For kernels. The host may still write to it.
    bool is_read_only() const { return read_only_; }

private:
    std::unique_lock<std::mutex> locked();

    std::mutex mutex_;
    Device device_;
    Buffer buffer_;
    bool read_only_ = false;
};

inline Region region_of(const Tensor& tensor) { return TensorStorage::of(tensor).region(tensor); }

}  // namespace quern::detail

#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "quern/device.hpp"
#include "quern/size.hpp"
#include "quern/type.hpp"

namespace quern {

namespace detail {
class TensorStorage;
}

/// A dense, row-major array on a device, such as a KV cache. Copies share the memory, which is taken at first use.
/// Positions count values from the start, and must fall on block boundaries.
class Tensor {
public:
    /// Starts as zeros.
    Tensor(Device device, Type type, Extents shape);

    /// Where it lies. A plan for several devices may move a state that has not been used yet to another of them.
    const Device& device() const;
    /// Its type, its shape and the number of its values.
    Type type() const { return type_; }
    const Extents& shape() const { return shape_; }
    std::int64_t count() const { return count_; }

    /// Copies values from the host to the positions from `first` on.
    void write(HostData values, std::int64_t first = 0);
    /// Fills `values` from the positions from `first` on.
    void read_into(HostSpace values, std::int64_t first = 0) const;
    /// All its values.
    template <Element T>
    std::vector<T> read() const {
        std::vector<T> values(std::same_as<T, std::byte> ? bytes_of(type_, count_) : count_);
        read_into(values);
        return values;
    }
    /// Sets all values to zero, or `count` of them from `first` on.
    void clear() { clear(0, count_); }
    void clear(std::int64_t first, std::int64_t count);

    /// Its type, shape and values, laid out as NumPy prints them. A large tensor shows the ends of each axis.
    std::string to_string() const;
    /// Writes a NumPy file, in which bf16 and block types become f32. Throws a FileError.
    void save_npy(const std::filesystem::path& path) const;

    /// True for copies. Values are not compared.
    bool operator==(const Tensor& other) const { return storage_ == other.storage_; }

private:
    friend class detail::TensorStorage;
    void check_range(std::string_view action, std::int64_t first, std::int64_t count) const;

    Type type_;
    Extents shape_;
    std::int64_t count_;
    std::shared_ptr<detail::TensorStorage> storage_;
};

/// What comes before the values in a NumPy file, for writing one piece by piece. Throws an ArgumentError for bf16 and
/// block types, which NumPy lacks.
std::string npy_header(Type type, const Extents& shape);

}  // namespace quern

#pragma once

#include <functional>

#include "quern/type.hpp"
#include "runtime/src/device/context.hpp"

namespace quern::detail {

/// Sends the device bytes that the host has yet to make. Where the two share memory, they are made in place.
/// Elsewhere they pass through a staging array, which later writes use again.
class Uploader {
public:
    using Fill = std::function<void(std::span<std::byte>)>;

    explicit Uploader(Context& context) : context_(context) {}

    /// `fill` must set every byte.
    void write(const Region& to, std::int64_t bytes, const Fill& fill);
    /// Converts the values, which `count_as` must have accepted, to the stored type.
    void write(const Region& to, Type stored, HostData values);

private:
    Context& context_;
    std::vector<std::byte> staging_;
};

}  // namespace quern::detail

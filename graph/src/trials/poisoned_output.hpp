#pragma once

#include <algorithm>

#include "graph/src/ir/interpreter.hpp"
#include "ops/src/core/definition.hpp"

namespace quern::detail {

/// An output's memory, filled with bytes that no right result has. It shows values that a kernel leaves unwritten, and
/// writes past the end.
class PoisonedOutput {
public:
    PoisonedOutput(const Device& device, Type type, std::int64_t most_values)
        : tensor_(device, type, {most_values + margin}) {
        poison();
    }

    const Tensor& tensor() const { return tensor_; }
    void poison() { tensor_.write(std::vector(bytes_of(tensor_.type(), tensor_.count()), filling)); }

    /// The result, or nothing if bytes past its end were written.
    std::optional<HostArray> read(const Extents& shape) const {
        const auto bytes = tensor_.read<std::byte>();
        const auto used = bytes_of(tensor_.type(), count_of(shape));
        if (std::count(bytes.begin() + used, bytes.end(), filling) != std::ssize(bytes) - used) return {};
        return to_host_array(tensor_.type(), shape, std::span(bytes).first(used));
    }

private:
    static constexpr std::int64_t margin = 256;
    static constexpr std::byte filling{0x7B};
    Tensor tensor_;
};

}  // namespace quern::detail

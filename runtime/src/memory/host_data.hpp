#pragma once

#include "quern/type.hpp"

namespace quern::detail {

/// How many values of type `stored` the host array stands for. Throws an ArgumentError that starts with `owner` if
/// its elements cannot stand for that type.
std::int64_t count_as(std::string_view owner, Type stored, HostData data);
std::int64_t count_as(std::string_view owner, Type stored, HostSpace space);

/// Whether the host array holds the stored bytes as they are.
template <class Byte>
bool holds_stored_bytes(Type stored, const HostSpan<Byte>& span) {
    return span.raw || span.type == stored;
}

/// These two need an array that `count_as` has accepted.
void store_host_data(Type stored, HostData data, std::byte* bytes);
void load_host_data(Type stored, const std::byte* bytes, HostSpace space);

}  // namespace quern::detail

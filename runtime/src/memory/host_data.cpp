#include "runtime/src/memory/host_data.hpp"

#include <algorithm>

#include "runtime/src/base/fail.hpp"
#include "runtime/src/formats/format.hpp"

namespace quern::detail {
namespace {

template <class Byte>
std::int64_t count_in(std::string_view owner, Type stored, const HostSpan<Byte>& span) {
    if (!holds_stored_bytes(stored, span) && (span.type != f32 || is_integer(stored)))
        fail<ArgumentError>("{} holds {} values, but the host's array holds {}", owner, name_of(stored),
                            name_of(span.type));
    const Format& given = format_of(span.raw ? stored : span.type);
    const std::int64_t count = std::ssize(span.bytes) / given.block_bytes * given.block_values;
    if (span.bytes.size() % given.block_bytes != 0 || count % block_size(stored) != 0)
        fail<ArgumentError>("{} holds {} values, but the host's array ends inside a block", owner, name_of(stored));
    return count;
}

}  // namespace

std::int64_t count_as(std::string_view owner, Type stored, HostData data) {
    if (!data.raw) check_importance(owner, stored, {});
    return count_in(owner, stored, data);
}
std::int64_t count_as(std::string_view owner, Type stored, HostSpace space) { return count_in(owner, stored, space); }

void store_host_data(Type stored, HostData data, std::byte* bytes) {
    if (holds_stored_bytes(stored, data))
        std::ranges::copy(data.bytes, bytes);
    else
        encode_into(stored, {reinterpret_cast<const float*>(data.bytes.data()), data.bytes.size() / sizeof(float)},
                    bytes);
}

void load_host_data(Type stored, const std::byte* bytes, HostSpace space) {
    if (holds_stored_bytes(stored, space))
        std::copy_n(bytes, space.bytes.size(), space.bytes.data());
    else
        decode_into(stored, bytes, {reinterpret_cast<float*>(space.bytes.data()), space.bytes.size() / sizeof(float)});
}

}  // namespace quern::detail

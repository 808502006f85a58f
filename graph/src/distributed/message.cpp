#include "graph/src/distributed/message.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "quern/error.hpp"
#include "runtime/src/base/fail.hpp"
#include "runtime/src/files/header.hpp"
#include "runtime/src/formats/format.hpp"

namespace quern::detail {
namespace {

struct ErrorKind {
    bool (*matches)(const std::exception&);
    void (*raise)(const std::string&);
};

template <class Kind>
constexpr ErrorKind error_kind{[](const std::exception& error) { return dynamic_cast<const Kind*>(&error) != nullptr; },
                               [](const std::string& message) { throw Kind(message); }};

/// Each comes before its base. The last also stands for errors that are not Quern's.
constexpr std::array error_kinds{error_kind<GraphError>,       error_kind<ArgumentError>, error_kind<FileError>,
                                 error_kind<OutOfMemoryError>, error_kind<BuildError>,    error_kind<DeviceError>,
                                 error_kind<NumericError>,     error_kind<Error>};

/// Pairs of a value's number and its length in bytes, and of a symbol's place and its value.
using ValueLengths = std::vector<std::pair<int, std::size_t>>;
using PlacedBindings = std::vector<std::pair<std::size_t, std::int64_t>>;

}  // namespace

void refuse_message() {
    throw DeviceError("a message from another rank makes no sense; all must run the same version of one program");
}

std::vector<std::byte> Message::to_bytes() const {
    ValueLengths lengths;
    std::size_t value_bytes = 0;
    for (const auto& [value, stored] : values) value_bytes += lengths.emplace_back(value, stored->size()).second;
    nlohmann::json head = fields;
    head["values"] = lengths;
    const std::vector<std::uint8_t> cbor = nlohmann::json::to_cbor(head);
    const std::uint64_t cbor_bytes = cbor.size();

    std::vector<std::byte> bytes;
    bytes.reserve(sizeof cbor_bytes + cbor_bytes + value_bytes);
    const auto append = [&](Bytes part) { bytes.insert(bytes.end(), part.begin(), part.end()); };
    append(std::as_bytes(std::span(&cbor_bytes, 1)));
    append(std::as_bytes(std::span(cbor)));
    for (const auto& [value, stored] : values) append(*stored);
    return bytes;
}

Message Message::from_bytes(std::span<const std::byte> bytes) {
    const auto take = [&](std::uint64_t count) {
        if (count > bytes.size()) refuse_message();
        return std::exchange(bytes, bytes.subspan(count)).first(count);
    };
    const Bytes cbor = take(load_unaligned<std::uint64_t>(take(sizeof(std::uint64_t)).data()));
    Message message;
    // What is not CBOR has no fields, and is refused when the first is asked for.
    message.fields = nlohmann::json::from_cbor(as_text(cbor), /*strict=*/true, /*allow_exceptions=*/false);
    for (const auto& [value, length] : message.field<ValueLengths>("values")) {
        const Bytes stored = take(length);
        message.values[value] = std::make_shared<std::vector<std::byte>>(stored.begin(), stored.end());
    }
    return message;
}

Message request_to_run(const Order& order, const std::vector<Symbol>& symbols) {
    PlacedBindings bindings;
    for (const auto& [symbol, value] : order.bindings)
        bindings.emplace_back(std::ranges::find(symbols, symbol, &Symbol::id) - symbols.begin(), value);
    return {{{"request", Request::run}, {"bindings", bindings}, {"wanted", order.wanted}}, order.inputs};
}

Order order_in(const Message& request, const std::vector<Symbol>& symbols) {
    Order order{{}, request.values, request.field<std::vector<int>>("wanted")};
    for (const auto& [place, value] : request.field<PlacedBindings>("bindings")) {
        if (place >= symbols.size()) refuse_message();
        order.bindings.push_back({symbols[place].id, value});
    }
    return order;
}

Message failure_reply(const std::exception& error) {
    const auto* kind = std::find_if(error_kinds.begin(), error_kinds.end() - 1,
                                    [&](const ErrorKind& candidate) { return candidate.matches(error); });
    return {{{"error", kind - error_kinds.begin()}, {"reason", error.what()}}};
}

void throw_if_failure(const Message& reply, int rank) {
    if (!reply.fields.contains("error")) return;
    const auto kind = reply.field<std::size_t>("error");
    if (kind >= error_kinds.size()) refuse_message();
    error_kinds[kind].raise(fmt::format("rank {}: {}", rank, reply.field<std::string>("reason")));
}

}  // namespace quern::detail

// What ranks say to each other. Rank 0 sends requests, and each but `stop` gets one reply.
#pragma once

#include <exception>
#include <nlohmann/json.hpp>

#include "graph/src/distributed/stage.hpp"

namespace quern::detail {

/// The field "request". These stand for the functions of `Site` and `Stage`.
enum class Request : std::uint8_t { facts, adopt, estimate, build, run, stop };

/// Throws the DeviceError for a message that this program cannot have sent.
[[noreturn]] void refuse_message();

/// It travels as a length, that many bytes of CBOR with its fields, and then its values as they are. They stay outside
/// the CBOR, whose parser would copy them byte by byte.
struct Message {
    nlohmann::json fields = nlohmann::json::object();
    HostValues values{};

    template <class T>
    T field(const char* name) const {
        try {
            return fields.at(name).get<T>();
        } catch (const nlohmann::json::exception&) {
            refuse_message();
        }
    }

    std::vector<std::byte> to_bytes() const;
    static Message from_bytes(std::span<const std::byte> bytes);
};

/// Each process has its own ids for symbols, so they travel as their places among the graph's `symbols`.
Message request_to_run(const Order& order, const std::vector<Symbol>& symbols);
Order order_in(const Message& request, const std::vector<Symbol>& symbols);

Message failure_reply(const std::exception& error);
/// If `reply` is such a one, throws its error, with the type that it had on that rank.
void throw_if_failure(const Message& reply, int rank);

}  // namespace quern::detail

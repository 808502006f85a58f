// What ranks say to each other. Rank 0 sends requests, and each but `stop` gets one reply.
#pragma once

#include <exception>

#include "graph/src/distributed/stage.hpp"

namespace quern::detail {

/// A request starts with one of these. They stand for the functions of `Site` and `Stage`.
enum class Request : std::uint8_t { facts, adopt, estimate, build, run, stop };

/// Fields that are read in the order in which they were added.
class Message {
public:
    Message() = default;
    explicit Message(std::vector<std::byte> bytes) : bytes_(std::move(bytes)) {}
    static Message asking(Request request);
    /// A reply starts as one of these two.
    static Message success();
    static Message failure(const std::exception& error);

    Message& add(std::int64_t number);
    Message& add(std::string_view text);
    Message& add(const std::vector<int>& numbers);
    Message& add(const HostValues& values);
    /// Each process has its own ids for symbols, so they go by their places in the graph.
    Message& add(const std::vector<Binding>& bindings, const std::vector<Symbol>& symbols);

    /// Throws the error that a reply starts with, if any, as its own type.
    void check_success(int rank);
    std::int64_t number();
    std::string text();
    std::vector<int> numbers();
    HostValues values();
    std::vector<Binding> bindings(const std::vector<Symbol>& symbols);

    std::span<const std::byte> bytes() const { return bytes_; }

private:
    void append(std::span<const std::byte> bytes);
    std::span<const std::byte> take(std::int64_t count);

    std::vector<std::byte> bytes_;
    std::int64_t read_ = 0;
};

/// What ranks must agree on.
struct Fingerprint {
    /// The ops, the shapes and the options that change results.
    std::int64_t graph = 0;
    /// Samples of the weights, which tell two models of one shape apart.
    std::int64_t weights = 0;
};
Fingerprint fingerprint_of(const GraphData& graph, const std::vector<int>& outputs, const CompileOptions& options);

}  // namespace quern::detail

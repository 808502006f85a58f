#include "graph/src/distributed/message.hpp"

#include <algorithm>
#include <array>

#include "quern/error.hpp"
#include "runtime/src/base/fail.hpp"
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
constexpr std::int64_t no_error = -1;

[[noreturn]] void refuse_message() {
    throw DeviceError("a message from another rank makes no sense; all must run the same version of one program");
}

}  // namespace

Message Message::asking(Request request) { return Message().add(static_cast<std::int64_t>(request)); }
Message Message::success() { return Message().add(no_error); }

Message Message::failure(const std::exception& error) {
    const auto* kind = std::find_if(error_kinds.begin(), error_kinds.end() - 1,
                                    [&](const ErrorKind& candidate) { return candidate.matches(error); });
    return Message().add(kind - error_kinds.begin()).add(error.what());
}

void Message::check_success(int rank) {
    const std::int64_t kind = number();
    if (kind == no_error) return;
    if (kind < 0 || kind >= std::ssize(error_kinds)) refuse_message();
    error_kinds[kind].raise(fmt::format("rank {}: {}", rank, text()));
}

void Message::append(std::span<const std::byte> bytes) { bytes_.insert(bytes_.end(), bytes.begin(), bytes.end()); }

std::span<const std::byte> Message::take(std::int64_t count) {
    if (count < 0 || count > std::ssize(bytes_) - read_) refuse_message();
    read_ += count;
    return bytes().subspan(read_ - count, count);
}

Message& Message::add(std::int64_t number) {
    append(std::as_bytes(std::span(&number, 1)));
    return *this;
}

std::int64_t Message::number() { return load_unaligned<std::int64_t>(take(sizeof(std::int64_t)).data()); }

Message& Message::add(std::string_view text) {
    add(std::ssize(text)).append(std::as_bytes(std::span(text)));
    return *this;
}

std::string Message::text() {
    const auto letters = take(number());
    return {reinterpret_cast<const char*>(letters.data()), letters.size()};
}

Message& Message::add(const std::vector<int>& numbers) {
    add(std::ssize(numbers));
    for (const int number : numbers) add(number);
    return *this;
}

std::vector<int> Message::numbers() {
    std::vector<int> all;
    for (std::int64_t left = number(); left > 0; --left) all.push_back(static_cast<int>(number()));
    return all;
}

Message& Message::add(const HostValues& values) {
    add(std::ssize(values));
    for (const auto& [value, bytes] : values) add(value).add(std::ssize(*bytes)).append(*bytes);
    return *this;
}

HostValues Message::values() {
    HostValues all;
    for (std::int64_t left = number(); left > 0; --left) {
        const auto value = static_cast<int>(number());
        const auto stored = take(number());
        all[value] = std::make_shared<std::vector<std::byte>>(stored.begin(), stored.end());
    }
    return all;
}

Message& Message::add(const std::vector<Binding>& bindings, const std::vector<Symbol>& symbols) {
    add(std::ssize(bindings));
    for (const auto& [symbol, value] : bindings)
        add(std::ranges::find(symbols, symbol, &Symbol::id) - symbols.begin()).add(value);
    return *this;
}

std::vector<Binding> Message::bindings(const std::vector<Symbol>& symbols) {
    std::vector<Binding> all;
    for (std::int64_t left = number(); left > 0; --left) {
        const std::int64_t place = number();
        if (place < 0 || place >= std::ssize(symbols)) refuse_message();
        all.push_back({symbols[place].id, number()});
    }
    return all;
}

}  // namespace quern::detail

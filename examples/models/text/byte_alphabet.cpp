#include "models/text/byte_alphabet.hpp"

#include <utf8.h>

#include <array>

namespace quern::llm {
namespace {

constexpr int no_byte = -1;

/// Visible Latin-1 characters stand for themselves, and the other 68 bytes take the code points from 256 on.
constexpr auto byte_of_code_point = [] {
    std::array<int, 256 + 68> table{};
    table.fill(no_byte);
    int next_spare = 256;
    for (int byte = 0; byte < 256; ++byte) {
        const bool visible = (byte >= '!' && byte <= '~') || (byte >= 0xA1 && byte != 0xAD);
        table[visible ? byte : next_spare++] = byte;
    }
    return table;
}();

}  // namespace

std::optional<std::string> bytes_of_spelling(std::string_view spelling) {
    if (!utf8::is_valid(spelling)) return std::nullopt;
    std::string bytes;
    for (const char* at = spelling.data(); at != spelling.data() + spelling.size();) {
        const std::uint32_t code_point = utf8::unchecked::next(at);
        if (code_point >= byte_of_code_point.size() || byte_of_code_point[code_point] == no_byte) return std::nullopt;
        bytes += static_cast<char>(byte_of_code_point[code_point]);
    }
    return bytes;
}

}  // namespace quern::llm

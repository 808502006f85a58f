#include "models/text/byte_alphabet.hpp"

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
    std::string bytes;
    for (std::size_t i = 0; i < spelling.size(); ++i) {
        std::size_t code_point = static_cast<unsigned char>(spelling[i]);
        if (code_point >= 0x80) {
            const bool two_bytes = (code_point & 0xE0) == 0xC0 && i + 1 < spelling.size();
            if (!two_bytes) return std::nullopt;
            code_point = (code_point & 0x1F) << 6 | (spelling[++i] & 0x3F);
        }
        if (code_point >= byte_of_code_point.size() || byte_of_code_point[code_point] == no_byte) return std::nullopt;
        bytes += static_cast<char>(byte_of_code_point[code_point]);
    }
    return bytes;
}

}  // namespace quern::llm

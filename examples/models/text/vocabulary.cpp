#include "models/text/vocabulary.hpp"

#include <algorithm>
#include <array>

#include "common/read_file.hpp"
#include "common/strings.hpp"

namespace quern::llm {

void Vocabulary::add_stops(std::span<const std::int64_t> ids) {
    constexpr std::size_t most_stops = 1024;
    for (const std::int64_t id : ids) {
        if (!has(id) || std::ranges::count(stops, id) > 0) continue;
        stops.push_back(static_cast<Token>(id));
        programs::check_limit(source, stops.size(), most_stops, "tokens that end an answer");
        if (entries[id].kind == TokenKind::added) entries[id].kind = TokenKind::control;
    }
}

TokenKind added_kind(std::string_view spelling, bool special) {
    constexpr std::array<std::string_view, 6> markers{"<start_of_turn>", "<end_of_turn>",   "[INST]",
                                                      "[/INST]",         "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]"};
    const bool steers = (spelling.starts_with("<|") && spelling.ends_with("|>")) ||
                        (spelling.starts_with("<｜") && spelling.ends_with("｜>")) ||
                        std::ranges::count(markers, spelling) > 0;
    return special || steers ? TokenKind::control : TokenKind::added;
}

std::optional<unsigned char> byte_named(std::string_view spelling) {
    if (spelling.size() != 6 || !spelling.starts_with("<0x") || !spelling.ends_with('>')) return std::nullopt;
    return programs::parse_integer<unsigned char>(spelling.substr(3, 2), 16);
}

void check_limits(const Vocabulary& vocabulary) {
    constexpr std::size_t most_token_bytes = 4096, most_added_bytes = 4 << 20;
    constexpr std::size_t most_patterns = 16, most_pattern_bytes = 16 << 10;
    const std::filesystem::path source = vocabulary.source;
    std::size_t added_bytes = 0;
    for (const auto& [spelling, kind] : vocabulary.entries) {
        programs::check_limit(source, spelling.size(), most_token_bytes, "bytes in a token");
        if (kind == TokenKind::added || kind == TokenKind::control) added_bytes += spelling.size();
    }
    programs::check_limit(source, added_bytes, most_added_bytes, "bytes in its added tokens");
    programs::check_limit(source, vocabulary.word_patterns.size(), most_patterns, "patterns");
    for (const std::string& pattern : vocabulary.word_patterns)
        programs::check_limit(source, pattern.size(), most_pattern_bytes, "bytes in a pattern");
    programs::check_limit(source, vocabulary.chat_template.size(), most_template_bytes, "bytes in its chat template");
}

}  // namespace quern::llm

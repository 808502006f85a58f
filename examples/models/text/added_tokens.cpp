#include "models/text/added_tokens.hpp"

#include "common/utf8.hpp"
#include "models/text/pattern.hpp"

namespace quern::llm {
namespace {

/// Both are empty where the text ends.
std::string_view character_at(std::string_view text, std::size_t at) {
    std::string_view rest = text.substr(at);
    if (!rest.empty()) programs::take_character(rest);
    return text.substr(at, text.size() - rest.size() - at);
}

std::string_view character_before(std::string_view text, std::size_t end) {
    if (end == 0) return {};
    const auto continues_a_character = [](char byte) { return (byte & 0xC0) == 0x80; };
    std::size_t begin = end - 1;
    while (continues_a_character(text[begin])) --begin;
    return text.substr(begin, end - begin);
}

bool is_white_space(std::string_view character) {
    static const auto search = compile_search(R"(\s)");
    return search(character);
}

bool belongs_to_a_word(std::string_view character) {
    static const auto search = compile_search(R"([\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control}])");
    return search(character);
}

}  // namespace

void AddedTokens::add(std::string_view spelling, Token token, TokenKind kind, Matching matching) {
    std::size_t node = 0;
    for (const char byte : spelling) {
        node = nodes_[node].children.try_emplace(byte, nodes_.size()).first->second;
        if (node == nodes_.size()) nodes_.emplace_back();
    }
    nodes_[node].match = Match{token, kind == TokenKind::control, matching, spelling.size()};
}

const AddedTokens::Match* AddedTokens::match(std::string_view text, std::size_t control_room) const {
    const Match* longest = nullptr;
    const Node* node = &nodes_.front();
    for (const char byte : text) {
        const auto child = node->children.find(byte);
        if (child == node->children.end()) break;
        node = &nodes_[child->second];
        if (node->match && (!node->match->is_control || node->match->length <= control_room)) longest = &*node->match;
    }
    return longest;
}

void AddedTokens::split(const Prompt& prompt, const std::function<void(Token)>& on_token,
                        const std::function<void(const Prompt&, bool)>& on_text) const {
    const std::string_view text = prompt.text();
    std::size_t done = 0, run = 0;
    const auto report_up_to = [&](std::size_t end) {
        if (end > done) on_text(prompt.slice(done, end), done == 0);
    };
    for (std::size_t at = 0; at < text.size();) {
        while (prompt.run_ends()[run] <= at) ++run;
        const Match* found = match(text.substr(at), run % 2 == 0 ? prompt.run_ends()[run] - at : 0);
        if (found == nullptr) {
            ++at;
            continue;
        }
        std::size_t begin = at;
        at += found->length;
        const Matching& matching = found->matching;
        if (matching.single_word &&
            (belongs_to_a_word(character_before(text, begin)) || belongs_to_a_word(character_at(text, at))))
            continue;
        while (matching.strips_before && begin > done && is_white_space(character_before(text, begin)))
            begin -= character_before(text, begin).size();
        while (matching.strips_after && is_white_space(character_at(text, at))) at += character_at(text, at).size();
        report_up_to(begin);
        on_token(found->token);
        done = at;
    }
    report_up_to(text.size());
}

}  // namespace quern::llm

#include "models/text/added_tokens.hpp"

#include "models/text/unicode.hpp"

namespace quern::llm {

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
        const auto before = [&] { return last_character(text.substr(0, begin)); };
        const auto after = [&] { return first_character(text.substr(at)); };
        if (matching.single_word && (belongs_to_a_word(before()) || belongs_to_a_word(after()))) continue;
        while (matching.strips_before && begin > done && is_white_space(before())) begin -= before().size();
        while (matching.strips_after && is_white_space(after())) at += after().size();
        report_up_to(begin);
        on_token(found->token);
        done = at;
    }
    report_up_to(text.size());
}

}  // namespace quern::llm

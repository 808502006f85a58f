#pragma once

#include <map>

#include "models/text/prompt.hpp"
#include "models/text/vocabulary.hpp"

namespace quern::llm {

/// Finds added and control tokens in text, in a time that does not depend on how many there are.
class AddedTokens {
public:
    /// `spelling` must be UTF-8, and not empty.
    void add(std::string_view spelling, Token token, TokenKind kind, Matching matching);

    /// Reports, in their order, the tokens in `prompt` and the stretches of text between them. Of the tokens that start
    /// at one place it takes the longest. A control token must lie wholly in markup.
    void split(const Prompt& prompt, const std::function<void(Token)>& on_token,
               const std::function<void(const Prompt& stretch, bool is_first)>& on_text) const;

private:
    struct Match {
        Token token;
        bool is_control;
        Matching matching;
        std::size_t length;
    };
    /// A tree with a level for each byte of a spelling. The root is first.
    struct Node {
        std::map<char, std::size_t> children;
        std::optional<Match> match;
    };
    /// The longest that begins `text`, or null. A control token must end within `control_room` bytes.
    const Match* match(std::string_view text, std::size_t control_room) const;

    std::vector<Node> nodes_{1};
};

}  // namespace quern::llm

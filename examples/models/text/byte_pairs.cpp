#include "models/text/byte_pairs.hpp"

#include <fmt/core.h>
#include <utf8.h>

#include <algorithm>
#include <quern/error.hpp>
#include <queue>

#include "models/text/unicode.hpp"

namespace quern::llm {
namespace {

constexpr Token no_token = -1;

/// A part of a word, in a linked list. One that was merged into its left neighbour holds `no_token`.
struct Part {
    Token token;
    std::ptrdiff_t previous, next;
};

/// A part that could merge with the next. The earliest merge goes first, and among equals the leftmost.
struct Candidate {
    double rank;
    std::ptrdiff_t left;
    bool operator>(const Candidate& other) const { return rank != other.rank ? rank > other.rank : left > other.left; }
};

/// Gemma's runs of spaces are added tokens, and yet made by merges.
bool can_be_merged(const VocabularyEntry& entry) {
    return entry.kind == TokenKind::ordinary || entry.kind == TokenKind::added;
}

}  // namespace

BytePairEncoder::BytePairEncoder(const Vocabulary& vocabulary)
    : by_bytes_(vocabulary.alphabet == Alphabet::bytes),
      unknown_(vocabulary.unknown),
      fuses_unknown_(vocabulary.fuses_unknown) {
    byte_tokens_.fill(no_token);
    Spellings tokens(vocabulary.entries.size());
    for (Token token = 0; token < std::ssize(vocabulary.entries); ++token) {
        const auto& [spelling, kind] = vocabulary.entries[token];
        tokens.emplace(spelling, token);
        if (const auto byte = kind == TokenKind::byte ? byte_named(spelling) : std::nullopt)
            byte_tokens_[*byte] = token;
        // An added token may be passed over in the text, and is then made like any other.
        if (!can_be_merged(vocabulary.entries[token]) || spelling.empty()) continue;
        if (vocabulary.alphabet == Alphabet::bytes) {
            const auto bytes = bytes_of_spelling(spelling);
            if (bytes && bytes->size() == 1) byte_tokens_[static_cast<unsigned char>(bytes->front())] = token;
            if (bytes && vocabulary.prefer_whole_words) whole_words_.emplace(*bytes, token);
        } else if (utf8::is_valid(spelling)) {
            if (first_character(spelling) == spelling)
                character_tokens_[utf8::unchecked::peek_next(spelling.begin())] = token;
            if (vocabulary.prefer_whole_words) whole_words_.emplace(spelling, token);
        }
    }
    if (vocabulary.scores.empty())
        add_listed_merges(vocabulary, tokens);
    else
        add_scored_merges(vocabulary, tokens);
}

void BytePairEncoder::add_listed_merges(const Vocabulary& vocabulary, const Spellings& tokens) {
    merges_.reserve(vocabulary.merges.size());
    for (std::size_t rank = 0; rank < vocabulary.merges.size(); ++rank) {
        const std::string& merge = vocabulary.merges[rank];
        const std::size_t space = merge.find(' ');
        if (space == std::string::npos)
            throw FileError(fmt::format("{}: the merge '{}' is not two tokens", vocabulary.source, merge));
        const auto token_of = [&](const std::string& spelling) {
            const auto found = tokens.find(spelling);
            if (found != tokens.end()) return found->second;
            throw FileError(fmt::format("{}: the merge '{}' needs the token '{}', which is missing", vocabulary.source,
                                        merge, spelling));
        };
        const std::string left = merge.substr(0, space), right = merge.substr(space + 1);
        const Token result = token_of(left + right);
        if (can_be_merged(vocabulary.entries[result]))
            merges_.emplace(key_of(token_of(left), token_of(right)), Merge{static_cast<double>(rank), result});
    }
}

void BytePairEncoder::add_scored_merges(const Vocabulary& vocabulary, const Spellings& tokens) {
    for (Token result = 0; result < std::ssize(vocabulary.entries); ++result) {
        if (!can_be_merged(vocabulary.entries[result])) continue;
        const std::string_view spelling = vocabulary.entries[result].spelling;
        for (std::size_t cut = 1; cut < spelling.size(); ++cut) {
            const auto left = tokens.find(spelling.substr(0, cut));
            const auto right = left == tokens.end() ? left : tokens.find(spelling.substr(cut));
            if (right != tokens.end())
                merges_.emplace(key_of(left->second, right->second), Merge{-vocabulary.scores[result], result});
        }
    }
}

std::vector<Token> BytePairEncoder::unmerged(std::string_view word) const {
    std::vector<Token> tokens;
    tokens.reserve(word.size());
    bool follows_unknown = false;
    while (!word.empty()) {
        const std::string_view unit = by_bytes_ ? word.substr(0, 1) : first_character(word);
        word.remove_prefix(unit.size());
        const auto whole =
            by_bytes_ ? character_tokens_.end() : character_tokens_.find(utf8::unchecked::peek_next(unit.begin()));
        const bool is_known = whole != character_tokens_.end() || std::ranges::none_of(unit, [&](unsigned char byte) {
                                  return byte_tokens_[byte] == no_token;
                              });
        if (whole != character_tokens_.end()) {
            tokens.push_back(whole->second);
        } else if (is_known) {
            for (const unsigned char byte : unit) tokens.push_back(byte_tokens_[byte]);
        } else if (unknown_ && !(fuses_unknown_ && follows_unknown)) {
            tokens.push_back(*unknown_);
        }
        follows_unknown = !is_known;
    }
    return tokens;
}

void BytePairEncoder::encode(std::string_view word, std::vector<Token>& tokens) const {
    if (const auto whole = whole_words_.find(std::string(word)); whole != whole_words_.end()) {
        tokens.push_back(whole->second);
        return;
    }

    std::vector<Part> parts;
    parts.reserve(word.size());
    for (const Token token : unmerged(word)) parts.push_back({token, std::ssize(parts) - 1, std::ssize(parts) + 1});
    const std::ptrdiff_t end = std::ssize(parts);

    const auto merge_at = [&](std::ptrdiff_t left) -> const Merge* {
        if (left < 0 || parts[left].next == end) return nullptr;
        return find_merge(parts[left].token, parts[parts[left].next].token);
    };
    std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
    const auto consider = [&](std::ptrdiff_t left) {
        if (const Merge* merge = merge_at(left)) candidates.push({merge->rank, left});
    };
    for (std::ptrdiff_t left = 0; left < end; ++left) consider(left);

    while (!candidates.empty()) {
        const auto [rank, left] = candidates.top();
        candidates.pop();
        const Merge* merge = merge_at(left);
        if (merge == nullptr || merge->rank != rank) continue;  // An earlier merge took one of the two.

        Part& right = parts[parts[left].next];
        parts[left].token = merge->result;
        parts[left].next = right.next;
        if (right.next != end) parts[right.next].previous = left;
        right.token = no_token;
        consider(parts[left].previous);
        consider(left);
    }
    for (std::ptrdiff_t i = 0; i != end; i = parts[i].next) tokens.push_back(parts[i].token);
}

std::uint64_t BytePairEncoder::key_of(Token left, Token right) {
    return std::uint64_t{static_cast<std::uint32_t>(left)} << 32 | static_cast<std::uint32_t>(right);
}

const BytePairEncoder::Merge* BytePairEncoder::find_merge(Token left, Token right) const {
    const auto found = merges_.find(key_of(left, right));
    return found == merges_.end() ? nullptr : &found->second;
}

}  // namespace quern::llm

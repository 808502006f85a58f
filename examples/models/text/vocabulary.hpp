// A byte-pair tokenizer as plain data, whichever file it came from.
#pragma once

#include <map>
#include <optional>
#include <quern/weight_file.hpp>
#include <span>

namespace quern::llm {

using Token = std::int32_t;

enum class TokenKind : std::uint8_t {
    /// Made by merges, and spelt in the vocabulary's alphabet.
    ordinary,
    /// One byte of a character that has no token, spelt as <0xE2>.
    byte,
    /// Found in the text as it is spelt, before the text is cut into words.
    added,
    /// An added token that steers the model, such as <|im_end|>. It is not printed.
    control,
    /// A gap in the numbering.
    unused
};

/// What merges start from.
enum class Alphabet : std::uint8_t {
    /// Bytes, each spelt with a visible character, as in GPT-2: a space is "Ġ", a newline "Ċ".
    bytes,
    /// Characters, with `space_sign` for a space, as in SentencePiece.
    characters
};
constexpr std::string_view space_sign = "▁";

/// Which stretches of text between added tokens get a space in front, if they have none.
enum class LeadingSpace : std::uint8_t { none, first, all };

struct VocabularyEntry {
    std::string spelling{};
    TokenKind kind = TokenKind::unused;
};

/// How an added or control token is found in text.
struct Matching {
    /// Whether it takes the white space on that side with it.
    bool strips_before = false, strips_after = false;
    /// Whether it is passed over where it touches a letter or a digit.
    bool single_word = false;
    /// Whether it is sought after the text has been normalized, and not before.
    bool normalized = false;
};

/// What a model's files ask of its answers, beyond where they end.
struct AnswerRules {
    /// The tokens that are never chosen, and those that cannot come first.
    std::vector<Token> barred{}, barred_first{};
    /// An answer ends with the token that completes one of these.
    std::vector<std::string> stop_texts{};
    /// The error for a rule that Quern cannot follow, if there is one. It harms no command that writes no answers.
    std::string refusal{};
};

struct Vocabulary {
    /// The file that errors name.
    std::string source{};
    Alphabet alphabet = Alphabet::bytes;
    std::vector<VocabularyEntry> entries{};
    /// For the added and control tokens that are not simply found as they are spelt.
    std::map<Token, Matching> matching{};
    /// Two spellings with a space between them, the earliest merge first.
    std::vector<std::string> merges{};
    /// Instead of merges, a score for each entry: any two tokens that spell a third merge, the highest score first.
    std::vector<double> scores{};
    /// What stands for a character that has no token, or with `fuses_unknown` for a run of them.
    std::optional<Token> unknown{};
    bool fuses_unknown = false;

    /// Normalizing a stretch of text may put it in Unicode's form NFC, put `space_sign` in front of it whatever it
    /// starts with, and write its spaces as that sign.
    bool composes = false, prepends_space = false, marks_spaces = false;
    /// Whether that sign in front is only assumed, since the file does not say. A chat template that writes a space
    /// after a control token then knows better, and gets no second one.
    bool doubts_prepending = false;
    LeadingSpace leading_space = LeadingSpace::none;
    /// Regular expressions that cut text into words, each applied to the pieces of the one before.
    std::vector<std::string> word_patterns{};
    /// Whether a word that is itself a token becomes that token, whatever the merges would make of it.
    bool prefer_whole_words = false;

    /// The tokens that begin and end every text that is not a chat.
    std::vector<Token> prefix{}, suffix{};
    /// The spellings of the tokens that have a role, by the names that a chat template knows, such as "bos_token".
    std::map<std::string, std::string> named_tokens{};
    /// The tokens that end an answer.
    std::vector<Token> stops{};
    AnswerRules answer_rules{};
    /// In Jinja. Empty if the model has none.
    std::string chat_template{};

    bool has(std::int64_t id) const { return id >= 0 && id < std::ssize(entries); }
    bool adds_spaces() const { return prepends_space || leading_space != LeadingSpace::none; }
    /// Adds those of `ids` that it has to `stops`, once each. Text can no longer spell an added token among them.
    void add_stops(std::span<const std::int64_t> ids);
};

constexpr std::size_t most_template_bytes = 1 << 20, most_framing_tokens = 16;

/// The kind of an added token. Some files do not mark a chat's own tokens as special, which must not let text spell
/// them.
TokenKind added_kind(std::string_view spelling, bool special);
/// The byte that a spelling such as <0xE2> stands for.
std::optional<unsigned char> byte_named(std::string_view spelling);
/// The bytes that `spelling` stands for, or none if it has a character from outside `Alphabet::bytes`.
std::optional<std::string> bytes_of_spelling(std::string_view spelling);

/// Throws a FileError if it passes one of the limits in docs/limits.md, which bound the work of making a tokenizer.
void check_limits(const Vocabulary& vocabulary);

/// Both throw a FileError for a tokenizer that is missing, malformed or of another kind, or that has a setting which
/// would change the tokens and is not implemented.
Vocabulary read_gguf_vocabulary(const Metadata& metadata);
Vocabulary read_folder_vocabulary(const std::filesystem::path& folder);

/// GGUF's settings for a vocabulary, cut or padded to the model's `size`. Throws a FileError if GGUF cannot describe
/// it.
Metadata::Items gguf_settings_of(Vocabulary vocabulary, std::int64_t size);

}  // namespace quern::llm

// A byte-pair tokenizer as plain data, whichever file it came from.
#pragma once

#include <map>
#include <quern/weight_file.hpp>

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
    /// Bytes, each spelt with a visible character, as in GPT-2.
    bytes,
    /// Characters, with `space_sign` for a space, as in SentencePiece.
    characters
};
constexpr std::string_view space_sign = "▁";

/// Whether a stretch of text gets a space in front, so that its first word is encoded like the others.
enum class LeadingSpace : std::uint8_t { never, if_missing, always };

struct VocabularyEntry {
    std::string spelling{};
    TokenKind kind = TokenKind::unused;
};

struct Vocabulary {
    /// The file that errors name.
    std::string source{};
    Alphabet alphabet = Alphabet::bytes;
    std::vector<VocabularyEntry> entries{};
    /// Two spellings with a space between them, the earliest merge first.
    std::vector<std::string> merges{};
    /// Instead of merges, a score for each entry: any two tokens that spell a third merge, the highest score first.
    std::vector<double> scores{};

    /// Whether text is first put in Unicode's form NFC.
    bool composes = false;
    LeadingSpace space_at_start = LeadingSpace::never;
    LeadingSpace space_after_added = LeadingSpace::never;
    /// Regular expressions that cut text into words, each applied to the pieces of the one before.
    std::vector<std::string> word_patterns{};
    /// Whether a word that is itself a token becomes that token, whatever the merges would make of it.
    bool prefer_whole_words = false;

    /// The tokens that begin every plain text.
    std::vector<Token> prefix{};
    /// What chat templates call bos_token and eos_token.
    std::optional<Token> begin{}, end{};
    /// The spellings of the tokens that have a role, by the names that a chat template knows, such as "bos_token".
    std::map<std::string, std::string> named_tokens{};
    /// The tokens that end an answer.
    std::vector<Token> stops{};
    /// In Jinja. Empty if the model has none.
    std::string chat_template{};
};

constexpr std::size_t most_template_bytes = 1 << 20, most_prefix_tokens = 16;

namespace patterns {
constexpr const char* digit = R"(\p{N})";
constexpr const char* gpt2 = R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
constexpr const char* llama3 = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|)"
                               R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr const char* qwen2 = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}|)"
                              R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr const char* tekken = R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|)"
                               R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|)"
                               R"(\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
}  // namespace patterns

/// The kind of an added token. Some files do not mark a chat's own tokens as special, which must not let text spell
/// them.
TokenKind added_kind(std::string_view spelling, bool special);
/// The byte that a spelling such as <0xE2> stands for.
std::optional<unsigned char> byte_named(std::string_view spelling);

/// Throws a FileError if it passes one of the limits in docs/limits.md, which bound the work of making a tokenizer.
void check_limits(const Vocabulary& vocabulary);

/// Both throw a FileError for a tokenizer that is missing, malformed or of another kind.
Vocabulary read_gguf_vocabulary(const Metadata& metadata);
Vocabulary read_folder_vocabulary(const std::filesystem::path& folder);

/// GGUF's settings for a vocabulary, cut or padded to the model's `size`. Throws a FileError if GGUF cannot describe
/// it.
Metadata::Items gguf_settings_of(Vocabulary vocabulary, std::int64_t size);

}  // namespace quern::llm

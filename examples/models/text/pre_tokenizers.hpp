// The ways of cutting text into words that GGUF knows only by a name.
#pragma once

#include <quern/weight_file.hpp>

namespace quern::llm {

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
constexpr const char* gpt4o =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?|)"
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?|)"
    R"(\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
}  // namespace patterns

struct PreTokenizer {
    /// Values of `tokenizer.ggml.pre`. The first is the one that is written.
    std::vector<std::string> names;
    std::vector<std::string> word_patterns;
    bool prefer_whole_words = false;
    bool composes = false;
    /// Whether a text begins with the BOS token, in a file that does not say.
    bool adds_bos = false;
};

const std::vector<PreTokenizer>& pre_tokenizers();
/// Null for an unknown name.
const PreTokenizer* find_pre_tokenizer(std::string_view name);
/// All of them, with commas between.
std::string pre_tokenizer_names();

/// A GGUF's settings with the name that --pre-tokenizer gave, if it is not empty.
Metadata with_pre_tokenizer(const Metadata& metadata, const std::string& name);
/// Throws the ArgumentError for --pre-tokenizer with a model that has no use for it.
[[noreturn]] void refuse_pre_tokenizer(const std::string& model);

}  // namespace quern::llm

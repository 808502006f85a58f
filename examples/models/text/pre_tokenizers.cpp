#include "models/text/pre_tokenizers.hpp"

#include <fmt/core.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <quern/error.hpp>

#include "models/text/gguf_keys.hpp"

namespace quern::llm {
namespace patterns {

constexpr const char* three_digits = R"(\p{N}{1,3})";
constexpr const char* line_end = R"([\r\n])";
constexpr const char* bloom = " ?[^(\\s|[.,!?\u2026\u3002\uFF0C\u3001\u0964\u06D4\u060C])]+";
constexpr const char* qwen35 = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}|)"
                               R"( ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr const char* minicpm5 = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}+|)"
                                 R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr const char* seed_coder = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1}|)"
                                   R"( ?[^\s\p{L}\p{N}\r\n]+|\s*[\r\n]+|\s+(?!\S)|\s+)";

/// The letters that have a case, as DeepSeek's first models list them.
constexpr const char* deepseek_letters =
    "\\s?["
    "A-Za-z\u00B5\u00C0-\u00D6\u00D8-\u00F6\u00F8-\u01BA\u01BC-\u01BF\u01C4-\u0293\u0295-\u02AF\u0370-\u0373\u0376"
    "\u0377\u037B-\u037D\u037F\u0386\u0388-\u038A\u038C\u038E-\u03A1\u03A3-\u03F5\u03F7-\u0481\u048A-\u052F"
    "\u0531-\u0556\u10A0-\u10C5\u13A0-\u13F5\u13F8-\u13FD\u1C90-\u1CBA\u1CBD-\u1CBF\u1D00-\u1D2B\u1D6B-\u1D77"
    "\u1D79-\u1D9A\u1E00-\u1F15\u1F18-\u1F1D\u1F20-\u1F45\u1F48-\u1F4D\u1F50-\u1F57\u1F59\u1F5B\u1F5D\u1F5F-\u1F7D"
    "\u1F80-\u1FB4\u1FB6-\u1FBC\u1FBE\u1FC2-\u1FC4\u1FC6-\u1FCC\u1FD0-\u1FD3\u1FD6-\u1FDB\u1FE0-\u1FEC\u1FF2-\u1FF4"
    "\u1FF6-\u1FFC\u2102\u2107\u210A-\u2113\u2115\u2119-\u211D\u2124\u2126\u2128\u212A-\u212D\u212F-\u2134\u2139"
    "\u213C-\u213F\u2145-\u2149\u214E\u2183\u2184\u2C00-\u2C7B\u2C7E-\u2CE4\u2CEB-\u2CEE\u2CF2\u2CF3\uA640-\uA66D"
    "\uA680-\uA69B\uA722-\uA76F\uA771-\uA787\uA78B-\uA78E\uAB70-\uABBF\uFB00-\uFB06\uFB13-\uFB17\uFF21-\uFF3A"
    "\uFF41-\uFF5A\U00010400-\U0001044F\U000104B0-\U000104D3\U000104D8-\U000104FB\U00010C80-\U00010CB2"
    "\U00010CC0-\U00010CF2\U000118A0-\U000118DF\U0001E900-\U0001E943"
    "]+";
constexpr const char* deepseek_punctuation = "\\s?[!-/:-~\uFF01-\uFF0F\uFF1A-\uFF5E\u2018-\u201F\u3000-\u3002]+";
constexpr const char* deepseek_scripts = "[\u4E00-\u9FA5\u0800-\u4E00\uAC00-\uD7FF]+";
constexpr const char* deepseek3_scripts = "[\u4E00-\u9FA5\u3040-\u309F\u30A0-\u30FF]+";
constexpr const char* deepseek3 = R"([!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|)"
                                  R"([^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|)"
                                  R"(\s*[\r\n]+|\s+(?!\S)|\s+)";

}  // namespace patterns

const std::vector<PreTokenizer>& pre_tokenizers() {
    using namespace patterns;
    static const std::vector<PreTokenizer> known{
        {.names = {"gpt-2", "phi-2", "a.x-4.0", "exaone4", "gigachat", "granite-docling", "jais", "mellum", "trillion"},
         .word_patterns = {gpt2}},
        {.names = {"olmo", "mpt"}, .word_patterns = {gpt2}, .composes = true},
        {.names = {"smollm", "starcoder", "refact", "codeshell", "exaone", "minerva-7b"},
         .word_patterns = {digit, gpt2}},
        {.names = {"command-r"}, .word_patterns = {digit, gpt2}, .composes = true},
        {.names = {"llama-bpe", "llama3", "llama-v3", "falcon3", "midm-2.0"},
         .word_patterns = {llama3},
         .prefer_whole_words = true,
         .adds_bos = true},
        {.names = {"dbrx", "smaug-bpe"}, .word_patterns = {llama3}},
        {.names = {"qwen2", "deepseek-r1-qwen"}, .word_patterns = {qwen2}, .composes = true},
        {.names = {"megrez", "f2llmv2", "kormo", "stablelm2"}, .word_patterns = {qwen2}},
        {.names = {"qwen35"}, .word_patterns = {qwen35}, .composes = true},
        {.names = {"tekken", "pixtral"}, .word_patterns = {tekken}, .prefer_whole_words = true, .adds_bos = true},
        {.names = {"gpt-4o", "llama4", "kanana2"}, .word_patterns = {gpt4o}},
        {.names = {"deepseek-llm"},
         .word_patterns = {line_end, deepseek_letters, deepseek_punctuation, R"(\s+$)", deepseek_scripts, digit}},
        {.names = {"deepseek-coder"},
         .word_patterns = {line_end, R"(\s?\p{L}+)", R"(\s?\p{P}+)", deepseek_scripts, digit}},
        {.names = {"deepseek-v3", "hunyuan-dense"}, .word_patterns = {three_digits, deepseek3_scripts, deepseek3}},
        {.names = {"minicpm5"}, .word_patterns = {three_digits, minicpm5}, .prefer_whole_words = true},
        {.names = {"seed-coder"}, .word_patterns = {seed_coder}},
        {.names = {"bloom", "gpt3-finnish", "poro-chat"}, .word_patterns = {bloom}},
        {.names = {"viking"}, .word_patterns = {bloom, digit}}};
    return known;
}

const PreTokenizer* find_pre_tokenizer(std::string_view name) {
    for (const PreTokenizer& known : pre_tokenizers())
        if (std::ranges::count(known.names, name) > 0) return &known;
    return nullptr;
}

std::string pre_tokenizer_names() {
    std::vector<std::string> names;
    for (const PreTokenizer& known : pre_tokenizers())
        names.insert(names.end(), known.names.begin(), known.names.end());
    std::ranges::sort(names);
    return fmt::format("{}", fmt::join(names, ", "));
}

Metadata with_pre_tokenizer(const Metadata& metadata, const std::string& name) {
    if (name.empty()) return metadata;
    if (metadata.find<std::string>(gguf_key("model")) != "gpt2") refuse_pre_tokenizer(metadata.source());
    Metadata::Items items = metadata.items();
    items[gguf_key("pre")] = name;
    return {metadata.source(), std::move(items)};
}

void refuse_pre_tokenizer(const std::string& model) {
    throw ArgumentError(fmt::format("--pre-tokenizer is for a GGUF with byte-level BPE, which {} is not", model));
}

}  // namespace quern::llm

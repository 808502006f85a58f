// What reading and writing a vocabulary in GGUF share.
#pragma once

#include <array>

#include "models/text/vocabulary.hpp"

namespace quern::llm {

inline std::string gguf_key(std::string_view name) { return std::string("tokenizer.ggml.").append(name); }
/// Quern's own keys hold what a folder says and GGUF's keys cannot. Other programs pass over them.
inline std::string own_key(std::string_view name) { return std::string("tokenizer.quern.").append(name); }
/// A named token's own key is this and its name. An empty spelling takes the name away.
constexpr std::string_view own_name_prefix = "tokenizer.quern.named.";

enum class GgufTokenType : std::int64_t { undefined, normal, unknown, control, user_defined, unused, byte };

/// The name that a chat template knows, and GGUF's key.
constexpr std::array<std::pair<const char*, const char*>, 7> gguf_named_tokens{{{"bos_token", "bos_token_id"},
                                                                                {"eos_token", "eos_token_id"},
                                                                                {"unk_token", "unknown_token_id"},
                                                                                {"sep_token", "seperator_token_id"},
                                                                                {"pad_token", "padding_token_id"},
                                                                                {"cls_token", "cls_token_id"},
                                                                                {"mask_token", "mask_token_id"}}};

constexpr std::array<const char*, 3> gguf_stop_keys{"eos_token_id", "eot_token_id", "eom_token_id"};

/// Own keys that hold a flag.
constexpr std::array<std::pair<const char*, bool Vocabulary::*>, 6> own_flags{
    {{"composes", &Vocabulary::composes},
     {"prepends_space", &Vocabulary::prepends_space},
     {"doubts_prepending", &Vocabulary::doubts_prepending},
     {"marks_spaces", &Vocabulary::marks_spaces},
     {"prefer_whole_words", &Vocabulary::prefer_whole_words},
     {"fuses_unknown", &Vocabulary::fuses_unknown}}};

/// Own keys that list the tokens with a flag.
constexpr std::array<std::pair<const char*, bool Matching::*>, 4> own_matching_lists{
    {{"strips_before", &Matching::strips_before},
     {"strips_after", &Matching::strips_after},
     {"single_word", &Matching::single_word},
     {"normalized", &Matching::normalized}}};

/// Own keys that list the tokens of a kind.
constexpr std::array<std::pair<const char*, TokenKind>, 2> own_kind_lists{
    {{"ordinary", TokenKind::ordinary}, {"added", TokenKind::added}}};

/// The values of the own key "leading_space", in the order of `LeadingSpace`.
constexpr std::array<std::string_view, 3> leading_space_names{"none", "first", "all"};

}  // namespace quern::llm

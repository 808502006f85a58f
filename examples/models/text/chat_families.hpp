// The templates that --template names, for a model whose own is missing or unwanted.
#pragma once

#include <array>
#include <string_view>

namespace quern::llm {

struct ChatFamily {
    std::string_view name, end_of_turn, source;
};

/// `space` is SentencePiece's space in front of a text, where the tokenizer puts none after a control token.
constexpr std::array<ChatFamily, 4> chat_families{
    {{"chatml", "<|im_end|>", R"(
{{- bos_token }}
{%- for message in messages %}
    {{- '<|im_start|>' + message.role + '\n' + message.content + '<|im_end|>\n' }}
{%- endfor %}
{{- '<|im_start|>assistant\n' }})"},

     {"llama3", "<|eot_id|>", R"(
{%- macro header(role) %}
    {{- '<|start_header_id|>' + role + '<|end_header_id|>\n\n' }}
{%- endmacro %}
{{- bos_token }}
{%- for message in messages %}
    {{- header(message.role) + message.content | trim + '<|eot_id|>' }}
{%- endfor %}
{{- header('assistant') }})"},

     // These two have no system turn, so the first question begins with it.
     {"mistral", "</s>", R"(
{%- set preface = messages[0].content + '\n\n' if messages[0].role == 'system' %}
{{- bos_token }}
{%- for message in messages if message.role != 'system' %}
    {%- if message.role == 'user' %}
        {{- '[INST]' ~ space ~ (preface if loop.first) ~ message.content ~ '[/INST]' }}
    {%- else %}
        {{- space ~ message.content ~ eos_token }}
    {%- endif %}
{%- endfor %})"},

     {"gemma", "<end_of_turn>", R"(
{%- set preface = messages[0].content + '\n\n' if messages[0].role == 'system' %}
{{- bos_token }}
{%- for message in messages if message.role != 'system' %}
    {{- '<start_of_turn>' + ('user' if message.role == 'user' else 'model') + '\n' }}
    {{- (preface if loop.first) ~ message.content | trim ~ '<end_of_turn>\n' }}
{%- endfor %}
{{- '<start_of_turn>model\n' }})"}}};

}  // namespace quern::llm

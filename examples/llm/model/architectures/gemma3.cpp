// Gemma 3's text model: a norm before and after each branch and on each head of q and k, a GeGLU network, and five
// layers with a sliding window for each that sees everything.
#include <cmath>

#include "llm/model/architecture.hpp"
#include "llm/model/rope_settings.hpp"
#include "llm/model/weight_views.hpp"

namespace quern::llm {
namespace {

constexpr std::int64_t gemma_period = 6;

/// llama.cpp's files leave it out. Only the 27B model, with its 62 layers, departs from the usual.
double gemma_attention_scale(const Dimensions& d) {
    return 1 / std::sqrt(d.layers == 62 ? d.width / d.heads : d.head_width);
}

/// The configs of the models with images nest the text's settings, and leave out those that have these values.
Metadata gemma_text_config(const Metadata& config) {
    using Count = std::int64_t;
    Metadata::Items items{{"num_attention_heads", Count{8}}, {"num_key_value_heads", Count{4}},
                          {"head_dim", Count{256}},          {"max_position_embeddings", Count{131072}},
                          {"sliding_window", Count{4096}},   {"rms_norm_eps", 1e-6},
                          {"query_pre_attn_scalar", 256.0},  {"rope_theta", 1e6},
                          {"rope_local_base_freq", 1e4},     {"tie_word_embeddings", true}};
    const std::string_view group = config.get<std::string>("model_type") == "gemma3" ? "text_config." : "";
    for (const auto& [key, value] : config.items())
        if (key.starts_with(group)) items[key.substr(group.size())] = value;
    return {config.source(), std::move(items)};
}

}  // namespace

Decoder load_gemma3(const Loader& loader) {
    const Settings& settings = loader.settings();
    const RopeOptions far = load_rope(loader, RopeStyle::neox);
    const RopeOptions near{.style = RopeStyle::neox, .base = settings.positive("rope.freq_base_swa", 1e4)};
    const auto load_layer = [&](const Loader& layer) {
        const auto window = layer.window(gemma_period);
        SelfAttention attention = layer.self_attention(window ? near : far);
        attention.options.window = window;
        attention.options.scale = settings.positive("attention.scale", gemma_attention_scale(loader.dimensions()));
        const GatedNetwork network = layer.gated_network(geglu);
        const RmsNorm after_attention = layer.rms_norm("post_attention_norm"),
                      after_network = layer.rms_norm("post_ffw_norm");
        return Layer{.attention_norm = layer.rms_norm("attn_norm"),
                     .attention = [=](Pass& pass, const Value& x) { return after_attention(attention(pass, x)); },
                     .feed_forward_norm = layer.rms_norm("ffn_norm"),
                     .feed_forward = in_turn(network, after_network)};
    };
    const Loader::Ends ends = loader.ends();
    const auto boost = static_cast<float>(std::sqrt(loader.dimensions().width));
    const auto cap = static_cast<float>(settings.get_or("final_logit_softcapping", 0.0));
    const Block logits = in_turn(loader.rms_norm("output_norm"), ends.output);
    const Block capped = [=](const Value& x) { return scale(tanh(scale(x, 1 / cap)), cap); };
    return {.embedding = [=](Pass& pass) { return scale(ends.embedding(pass), boost); },
            .layers = loader.layers(load_layer),
            .logits = cap > 0 ? in_turn(logits, capped) : logits};
}

Translation translate_gemma3(const Metadata& config) {
    const Metadata text_config = gemma_text_config(config);
    const Settings settings(text_config);
    settings.require("hidden_activation", std::string("gelu_pytorch_tanh"));
    settings.require("use_bidirectional_attention", false);
    const std::int64_t period = settings.count("sliding_window_pattern", gemma_period);
    Translation translation =
        translate_decoder(settings, [&](std::int64_t layer) { return (layer + 1) % period != 0; });
    translate_rope(settings, translation, "full_attention");
    const Settings near = settings.within("rope_parameters.sliding_attention");
    near.require("rope_type", std::string("default"));
    translation.settings["rope.freq_base_swa"] = near.positive("rope_theta", settings.positive("rope_local_base_freq"));
    translation.settings["attention.scale"] = 1 / std::sqrt(settings.positive("query_pre_attn_scalar"));
    if (settings.contains("final_logit_softcapping"))
        translation.settings["final_logit_softcapping"] = settings.positive("final_logit_softcapping");

    translation.names["blk.#.post_attention_norm"] = "layers.#.post_attention_layernorm";
    translation.names["blk.#.ffn_norm"] = "layers.#.pre_feedforward_layernorm";
    translation.names["blk.#.post_ffw_norm"] = "layers.#.post_feedforward_layernorm";
    // transformers keeps each gain less one.
    translation.adapt = [](const std::string& name, const Weight& stored) {
        return name.ends_with("norm.weight") ? plus_one(stored) : stored;
    };
    return translation;
}

}  // namespace quern::llm

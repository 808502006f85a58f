// Llama and Mistral: RMS norms, rotary positions, grouped-query attention and a SwiGLU network.
#include "llm/model/architecture.hpp"
#include "llm/model/rope_settings.hpp"
#include "llm/model/weight_views.hpp"

namespace quern::llm {

Decoder load_llama(const Loader& loader) {
    if (loader.settings().get_or<std::int64_t>("expert_count", 0) != 0)
        loader.settings().refuse("expert_count", "Mixtral's experts are not supported");
    const RopeOptions rotation = load_rope(loader, RopeStyle::interleaved);
    const auto load_layer = [&](const Loader& layer) {
        return Layer{.attention_norm = layer.rms_norm("attn_norm"),
                     .attention = layer.self_attention(rotation),
                     .feed_forward_norm = layer.rms_norm("ffn_norm"),
                     .feed_forward = layer.gated_network(swiglu)};
    };
    const auto [embedding, output] = loader.ends();
    return {embedding, loader.layers(load_layer), in_turn(loader.rms_norm("output_norm"), output)};
}

Translation translate_llama(const Metadata& config) {
    const Settings settings(config);
    settings.require("hidden_act", std::string("silu"));
    const bool sliding = config.get<std::string>("model_type") == "mistral" && settings.contains("sliding_window");
    Translation translation = translate_decoder(settings, [&](std::int64_t) { return sliding; });
    translate_rope(settings, translation);
    // transformers turns the two halves of a head together, and GGUF turns neighbours.
    translation.adapt = [width = translation.head_width()](const std::string& name, const Weight& stored) {
        const bool is_turned = name.find(".attn_q") != std::string::npos || name.find(".attn_k") != std::string::npos;
        const bool has_heads = !stored.shape().empty() && stored.shape().front() % width == 0;
        return is_turned && has_heads ? with_halves_interleaved(stored, width) : stored;
    };
    return translation;
}

}  // namespace quern::llm

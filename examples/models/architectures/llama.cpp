// Llama and Mistral: RMS norms, rotary positions, grouped-query attention and a SwiGLU network.
#include "models/architectures/architecture.hpp"
#include "models/files/weight_views.hpp"

namespace quern::llm {
namespace {

Translation translate_plain_llama(const Config& config) {
    const Settings settings = config.with_defaults({{"max_position_embeddings", std::int64_t{2048}}});
    Translation translation = translate_decoder(settings);
    translation.add_biases(settings, "attention_bias", "blk.#.attn");
    translation.add_biases(settings, "mlp_bias", "blk.#.ffn");
    return translation;
}

Translation translate_mistral(const Config& config) {
    const Settings settings = config.with_defaults({{"max_position_embeddings", std::int64_t{131072}},
                                                    {"num_key_value_heads", std::int64_t{8}},
                                                    {"sliding_window", std::int64_t{4096}}});
    Translation translation = translate_decoder(settings);
    translate_layer_types(settings, [&](std::int64_t) { return settings.contains("sliding_window"); }, translation);
    return translation;
}

}  // namespace

Design read_llama(const Settings& settings) {
    if (settings.is_set("expert_count")) settings.refuse("expert_count", "Mixtral's experts are not supported");
    return read_decoder(settings, RopeStyle::interleaved);
}

Decoder load_llama(const Loader& loader) { return load_decoder(loader, /*head_norms=*/false); }

Translation translate_llama(const Config& config) {
    const bool is_mistral = config.values.get<std::string>("model_type") == "mistral";
    Translation translation = is_mistral ? translate_mistral(config) : translate_plain_llama(config);
    const Settings settings(config.values);
    require_silu(settings, "hidden_act");
    translate_rope(settings, translation);
    // transformers turns the two halves of a head together, and GGUF turns neighbours.
    translation.adapt = [width = translation.count("attention.key_length")](const std::string& name,
                                                                            const Weight& stored) {
        const bool is_turned = name.find(".attn_q") != std::string::npos || name.find(".attn_k") != std::string::npos;
        const bool has_heads = !stored.shape().empty() && stored.shape().front() % width == 0;
        return is_turned && has_heads ? with_halves_interleaved(stored, width) : stored;
    };
    return translation;
}

}  // namespace quern::llm

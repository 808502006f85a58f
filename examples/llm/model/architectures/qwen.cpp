// Qwen2 is Llama with biases on q, k and v. Qwen3 has a norm on each head of q and k instead, and Qwen3-MoE also has
// experts for its feed-forward networks.
#include "llm/model/architecture.hpp"
#include "llm/model/rope_settings.hpp"

namespace quern::llm {

Decoder load_qwen(const Loader& loader) {
    const RopeOptions rotation = load_rope(loader, RopeStyle::neox);
    const auto load_layer = [&](const Loader& layer) {
        return Layer{.attention_norm = layer.rms_norm("attn_norm"),
                     .attention = layer.self_attention(rotation),
                     .feed_forward_norm = layer.rms_norm("ffn_norm"),
                     .feed_forward = layer.has("ffn_gate_inp") ? Block(layer.experts()) : layer.gated_network(swiglu)};
    };
    const auto [embedding, output] = loader.ends();
    return {embedding, loader.layers(load_layer), in_turn(loader.rms_norm("output_norm"), output)};
}

Translation translate_qwen(const Metadata& config) {
    const Settings settings(config);
    settings.require("hidden_act", std::string("silu"));
    const bool has_experts = config.get<std::string>("model_type") == "qwen3_moe";
    const bool sliding = settings.get_or("use_sliding_window", false) && settings.contains("sliding_window");
    const auto first_sliding = has_experts ? 0 : settings.get_or<std::int64_t>("max_window_layers", 28);
    Translation translation =
        translate_decoder(settings, [&](std::int64_t layer) { return sliding && layer >= first_sliding; });
    translate_rope(settings, translation);
    if (!has_experts) return translation;

    translation.settings.insert(
        {{"expert_count", settings.count(settings.contains("num_local_experts") ? "num_local_experts" : "num_experts")},
         {"expert_used_count", settings.count("num_experts_per_tok")},
         {"expert_feed_forward_length", settings.count("moe_intermediate_size")},
         {"expert_weights_norm", settings.get_or("norm_topk_prob", false)}});
    translation.names.insert({{"blk.#.ffn_gate_inp", "layers.#.mlp.gate"},
                              {"blk.#.ffn_gate_exps", "layers.#.mlp.experts.*.gate_proj"},
                              {"blk.#.ffn_up_exps", "layers.#.mlp.experts.*.up_proj"},
                              {"blk.#.ffn_down_exps", "layers.#.mlp.experts.*.down_proj"}});
    return translation;
}

}  // namespace quern::llm

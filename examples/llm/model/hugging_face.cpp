#include "llm/model/hugging_face.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "llm/model/architecture.hpp"
#include "llm/model/split_files.hpp"
#include "llm/model/weight_views.hpp"
#include "quern/error.hpp"

namespace quern::llm {
namespace {

/// Far above any real model's, and low enough that a wrong count cannot exhaust memory.
constexpr std::int64_t most_layers = 4096;

/// GGUF has a period, whose last layer sees everything, or 0 if none does. Any other pattern stays a list.
Metadata::Item window_pattern_of(const std::vector<std::int64_t>& sliding) {
    const auto first_full = std::ranges::find(sliding, 0);
    if (first_full == sliding.end()) return std::int64_t{0};
    const std::int64_t period = first_full - sliding.begin() + 1;
    for (std::int64_t layer = 0; layer < std::ssize(sliding); ++layer)
        if ((sliding[layer] == 0) != ((layer + 1) % period == 0)) return sliding;
    return period;
}

void translate_windows(const Settings& config, const std::function<bool(std::int64_t)>& is_sliding,
                       Metadata::Items& settings) {
    const std::int64_t layers = config.count("num_hidden_layers");
    if (layers > most_layers) config.refuse("num_hidden_layers", fmt::format("must be at most {}", most_layers));
    const auto types = config.get_or<std::vector<std::string>>("layer_types", {});
    if (!types.empty() && std::ssize(types) != layers) config.refuse("layer_types", "must have one for each layer");
    std::vector<std::int64_t> sliding(layers);
    for (std::int64_t layer = 0; layer < layers; ++layer)
        sliding[layer] = (types.empty() ? is_sliding(layer) : types[layer] == "sliding_attention") ? 1 : 0;
    if (std::ranges::count(sliding, 1) == 0) return;
    settings["attention.sliding_window"] = config.count("sliding_window");
    settings["attention.sliding_window_pattern"] = window_pattern_of(sliding);
}

/// A folder's weights, by GGUF's names.
class TranslatedWeights {
public:
    TranslatedWeights(WeightFile file, Translation translation)
        : file_(std::move(file)), translation_(std::move(translation)) {
        // It depends on the class that saved the model, and on the version of transformers.
        for (const char* prefix : {"", "transformer.", "language_model.model.", "model.language_model."})
            if (file_.contains(prefix + translation_.names.at("token_embd") + ".weight")) prefix_ = prefix;
    }

    bool contains(const std::string& name) const {
        if (name == "output.weight") return !translation_.tied;
        return extra(name) != nullptr || file_.contains(stored_name(name));
    }

    Weight operator[](const std::string& name) const {
        if (const Weight* weight = extra(name)) return *weight;
        const std::string stored = stored_name(name);
        const Weight weight = stored.find('*') == std::string::npos ? file_[stored] : experts(stored);
        return translation_.adapt ? translation_.adapt(name, weight) : weight;
    }

private:
    const Weight* extra(const std::string& name) const {
        const auto found = std::ranges::find(translation_.extras, name, &Weight::name);
        return found == translation_.extras.end() ? nullptr : &*found;
    }

    /// "blk.3.attn_q.bias" becomes "model.layers.3.self_attn.q_proj.bias".
    std::string stored_name(const std::string& name) const {
        if (name == "output.weight")
            return prefix_.starts_with("language_model.") ? "language_model.lm_head.weight" : "lm_head.weight";
        const std::size_t last_dot = name.rfind('.');
        std::string block = name.substr(0, last_dot), layer;
        if (constexpr std::size_t number = 4; block.starts_with("blk.")) {
            layer = block.substr(number, block.find('.', number) - number);
            block.replace(number, layer.size(), "#");
        }
        const auto found = translation_.names.find(block);
        if (found == translation_.names.end()) return name;
        std::string stored = prefix_ + found->second + name.substr(last_dot);
        return layer.empty() ? stored : stored.replace(stored.find('#'), 1, layer);
    }

    Weight experts(const std::string& pattern) const {
        std::vector<Weight> matrices;
        while (std::ssize(matrices) < std::get<std::int64_t>(translation_.settings.at("expert_count"))) {
            matrices.push_back(
                file_[std::string(pattern).replace(pattern.find('*'), 1, std::to_string(matrices.size()))]);
            const Weight &first = matrices.front(), &last = matrices.back();
            if (last.shape() != first.shape() || last.type() != first.type())
                throw FileError(
                    fmt::format("{}: '{}' and '{}' differ in shape or type", file_.name(), first.name(), last.name()));
        }
        return stacked(pattern, std::move(matrices));
    }

    WeightFile file_;
    Translation translation_;
    std::string prefix_ = "model.";
};

Translation translate(const Architecture& architecture, const Metadata& config) {
    if (config.contains("quantization_config.quant_method"))
        Settings(config).refuse("quantization_config.quant_method", "only float weights are read; use a GGUF file");
    return architecture.translate(config);
}

}  // namespace

void check_config(const std::filesystem::path& config_json) {
    const Metadata config = read_config_json(config_json);
    translate(architecture_of_config(config), config);
}

Translation translate_decoder(const Settings& config, const std::function<bool(std::int64_t)>& is_sliding) {
    const std::int64_t width = config.count("hidden_size"), heads = config.count("num_attention_heads");
    const std::int64_t head_width = config.count("head_dim", width / heads);
    Translation translation{.settings = {{"context_length", config.count("max_position_embeddings")},
                                         {"block_count", config.count("num_hidden_layers")},
                                         {"embedding_length", width},
                                         {"feed_forward_length", config.count("intermediate_size")},
                                         {"attention.head_count", heads},
                                         {"attention.head_count_kv", config.count("num_key_value_heads", heads)},
                                         {"attention.key_length", head_width},
                                         {"attention.value_length", head_width},
                                         {"attention.layer_norm_rms_epsilon", config.positive("rms_norm_eps")}},
                            .names = {{"token_embd", "embed_tokens"},
                                      {"output_norm", "norm"},
                                      {"blk.#.attn_norm", "layers.#.input_layernorm"},
                                      {"blk.#.attn_q", "layers.#.self_attn.q_proj"},
                                      {"blk.#.attn_k", "layers.#.self_attn.k_proj"},
                                      {"blk.#.attn_v", "layers.#.self_attn.v_proj"},
                                      {"blk.#.attn_q_norm", "layers.#.self_attn.q_norm"},
                                      {"blk.#.attn_k_norm", "layers.#.self_attn.k_norm"},
                                      {"blk.#.attn_output", "layers.#.self_attn.o_proj"},
                                      {"blk.#.ffn_norm", "layers.#.post_attention_layernorm"},
                                      {"blk.#.ffn_gate", "layers.#.mlp.gate_proj"},
                                      {"blk.#.ffn_up", "layers.#.mlp.up_proj"},
                                      {"blk.#.ffn_down", "layers.#.mlp.down_proj"}},
                            .tied = config.get_or("tie_word_embeddings", false)};
    translate_windows(config, is_sliding, translation.settings);
    return translation;
}

Checkpoint open_hugging_face(const std::filesystem::path& folder) {
    if (!std::filesystem::exists(folder / "config.json"))
        throw FileError(fmt::format("{} is not a Hugging Face model's folder: it has no config.json", folder.string()));
    const Metadata config = read_config_json(folder / "config.json");
    const Architecture& architecture = architecture_of_config(config);
    Translation translation = translate(architecture, config);

    Metadata::Items settings{{"general.architecture", architecture.name}};
    for (const auto& [key, value] : translation.settings) settings[architecture.name + "." + key] = value;
    const auto weights = std::make_shared<const TranslatedWeights>(open_safetensors(folder), std::move(translation));
    return {Metadata(config.source(), std::move(settings)),
            [weights](const std::string& name) { return weights->contains(name); },
            [weights](const std::string& name) { return (*weights)[name]; }};
}

}  // namespace quern::llm

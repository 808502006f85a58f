#include "benchmarks/llm/synthetic_model.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "common/command_line.hpp"
#include "common/compute_options.hpp"
#include "info/timing/synthetic_weights.hpp"
#include "models/architectures/loader.hpp"

namespace quern::bench {
namespace {

struct ModelShape {
    std::string_view name, architecture;
    std::int64_t width, feed_forward_width, layers, heads, kv_heads, head_width, vocabulary;
    bool tied_output;
    std::int64_t window = 0, experts = 0, experts_used = 0;
    /// Of a network that every token passes through beside its experts.
    std::int64_t shared_width = 0;

    bool is(std::string_view other) const { return architecture == other; }
    bool is_qwen35() const { return architecture.starts_with("qwen35"); }
    /// Such a model also has layers that share a cache.
    bool has_layer_inputs() const { return is("gemma4") && experts == 0; }
};

constexpr std::array<ModelShape, 12> shapes{
    {{"smol-135m", "llama", 576, 1536, 30, 9, 3, 64, 49152, true},
     {"llama-1b", "llama", 2048, 8192, 16, 32, 8, 64, 128256, true},
     {"llama-1b-2-layers", "llama", 2048, 8192, 2, 32, 8, 64, 128256, true},
     {"llama-8b", "llama", 4096, 14336, 32, 32, 8, 128, 128256, false},
     {"qwen3-4b", "qwen3", 2560, 9728, 36, 32, 8, 128, 151936, true},
     {"qwen3-30b-a3b", "qwen3moe", 2048, 768, 48, 32, 4, 128, 151936, false, 0, 128, 8},
     {"qwen35-9b", "qwen35", 4096, 12288, 32, 16, 4, 256, 248320, false},
     {"qwen35-35b-a3b", "qwen35moe", 2048, 512, 40, 16, 2, 256, 248320, false, 0, 256, 8, 512},
     {"gemma3-4b", "gemma3", 2560, 10240, 34, 8, 4, 256, 262208, true, 1024},
     {"gemma4-e4b", "gemma4", 2560, 10240, 42, 8, 2, 512, 262144, true, 512},
     {"gemma4-26b-a4b", "gemma4", 2816, 704, 30, 16, 2, 512, 262144, true, 1024, 128, 8, 2112},
     {"gpt-oss-20b", "gpt-oss", 2880, 2880, 24, 64, 8, 64, 201088, false, 128, 32, 4}}};

constexpr llm::DeltaNetSizes qwen35_delta_net{16, 128, 32, 128, 4};
constexpr std::int64_t qwen35_period = 4;
constexpr std::int64_t gemma4_period = 6, gemma4_window_width = 256, gemma4_caches = 24, gemma4_input_width = 256;

bool is_last_of(std::int64_t period, std::int64_t layer) { return (layer + 1) % period == 0; }

/// The large Gemma 4 has more heads of keys in the layers with a window.
std::int64_t kv_heads_of(const ModelShape& shape, std::int64_t layer) {
    const bool has_more = shape.is("gemma4") && !shape.has_layer_inputs() && !is_last_of(gemma4_period, layer);
    return has_more ? shape.heads / 2 : shape.kv_heads;
}

Metadata::Items own_settings_of(const ModelShape& shape) {
    if (shape.is_qwen35()) {
        const llm::DeltaNetSizes& net = qwen35_delta_net;
        return {{"ssm.group_count", net.key_heads},
                {"ssm.state_size", net.key_width},
                {"ssm.time_step_rank", net.value_heads},
                {"ssm.inner_size", net.values()},
                {"ssm.conv_kernel", net.taps},
                {"rope.dimension_count", shape.head_width / 4},
                {"expert_shared_feed_forward_length", shape.shared_width}};
    }
    if (!shape.is("gemma4")) return {};
    std::vector<std::int64_t> sliding(shape.layers), kv_heads(shape.layers);
    for (std::int64_t layer = 0; layer < shape.layers; ++layer)
        sliding[layer] = is_last_of(gemma4_period, layer) ? 0 : 1, kv_heads[layer] = kv_heads_of(shape, layer);
    Metadata::Items own{{"attention.sliding_window_pattern", sliding},
                        {"attention.head_count_kv", kv_heads},
                        {"attention.key_length_swa", gemma4_window_width}};
    if (shape.has_layer_inputs())
        own.insert({{"attention.shared_kv_layers", std::max<std::int64_t>(shape.layers - gemma4_caches, 0)},
                    {"embedding_length_per_layer_input", gemma4_input_width}});
    return own;
}

Metadata metadata_of(const ModelShape& shape) {
    Metadata::Items own = own_settings_of(shape);
    own.insert({{"context_length", std::int64_t{131072}},
                {"embedding_length", shape.width},
                {"feed_forward_length", shape.shared_width > 0 ? shape.shared_width : shape.feed_forward_width},
                {"block_count", shape.layers},
                {"attention.head_count", shape.heads},
                {"attention.head_count_kv", shape.kv_heads},
                {"attention.key_length", shape.head_width},
                {"attention.sliding_window", shape.window},
                {"attention.layer_norm_rms_epsilon", 1e-5},
                {"rope.freq_base", 500000.0},
                {"expert_count", shape.experts},
                {"expert_used_count", shape.experts_used},
                {"expert_feed_forward_length", shape.experts > 0 ? shape.feed_forward_width : 0}});
    Metadata::Items all{{"general.architecture", std::string(shape.architecture)}};
    for (const auto& [key, value] : own) all[fmt::format("{}.{}", shape.architecture, key)] = value;
    return {fmt::format("synthetic {}", shape.name), all};
}

class SyntheticWeights {
public:
    SyntheticWeights(const ModelShape& shape, const std::string& quant)
        : shape_(shape),
          is_mix_(quant == "q4_k_m"),
          type_(is_mix_ ? q4_k : programs::parse_weight_type(quant).value()) {
        for (const std::int64_t columns : {shape.width, shape.feed_forward_width, shape.shared_width})
            if (columns % block_size(type_) != 0)
                throw programs::UsageError(fmt::format("{} has rows of {}, which {} blocks do not divide", shape.name,
                                                       columns, name_of(type_)));
    }

    std::vector<Weight> all() && {
        const Type output_type = llm::output_type(type_, shape_.width);
        add_random("token_embd.weight", {shape_.vocabulary, shape_.width},
                   shape_.tied_output ? output_type : type_of("token_embd"), embedding_spread());
        add_gain("output_norm");
        if (!shape_.tied_output) add_matrix("output", {shape_.vocabulary, shape_.width}, output_type);
        if (shape_.has_layer_inputs()) {
            add_matrix("per_layer_token_embd", {shape_.vocabulary, shape_.layers * gemma4_input_width});
            add_matrix("per_layer_model_proj", {shape_.layers * gemma4_input_width, shape_.width});
            add_gain("per_layer_proj_norm", gemma4_input_width);
        }
        if (shape_.is("gemma4")) add_gain("rope_freqs", shape_.head_width / 2);
        for (; layer_ < shape_.layers; ++layer_) {
            prefix_ = fmt::format("blk.{}.", layer_);
            add_norms();
            shape_.is_qwen35() && !is_last_of(qwen35_period, layer_) ? add_delta_net() : add_attention();
            add_feed_forward();
            if (shape_.shared_width > 0) add_shared_network();
            if (shape_.has_layer_inputs()) add_layer_input();
            if (shape_.is("gemma4"))
                add_filled("layer_output_scale.weight", 1, 0.5F + 0.01F * static_cast<float>(layer_));
        }
        return std::move(weights_);
    }

private:
    /// As in the usual downloads. mxfp4 is for experts alone, where a model has them.
    Type type_of(std::string_view name) const {
        if (type_ == mxfp4 && shape_.experts > 0 && !name.ends_with("_exps")) return q8_0;
        const bool is_at_an_end = 8 * layer_ < shape_.layers || 8 * layer_ >= 7 * shape_.layers;
        const bool suffers = name == "attn_v" || name.starts_with("ffn_down");
        return is_mix_ && suffers && (is_at_an_end || layer_ % 3 == 2) ? q6_k : type_;
    }

    /// Random attention adds much the same to every token. Unless their embeddings outweigh that, tokens soon all
    /// choose the same experts, and most of the weights are never read.
    std::optional<float> embedding_spread() const { return shape_.experts > 0 ? std::optional(2.0F) : std::nullopt; }

    /// By default a product with it keeps the size of x.
    void add_random(const std::string& name, const Extents& shape, Type type, std::optional<float> spread = {}) {
        const Distribution values{.spread = spread.value_or(1 / std::sqrt(static_cast<float>(shape.back())))};
        weights_.push_back(random_weight(prefix_ + name, type, shape, values, /*seed=*/weights_.size()));
    }
    void add_matrix(const std::string& name, const Extents& shape, std::optional<Type> type = {}) {
        add_random(name + ".weight", shape, type.value_or(type_of(name)));
    }
    void add_filled(const std::string& name, std::int64_t size, float value) {
        weights_.emplace_back(prefix_ + name, f32, Extents{size}, std::vector<float>(size, value));
    }
    void add_gain(const std::string& name, std::optional<std::int64_t> size = {}) {
        add_filled(name + ".weight", size.value_or(shape_.width), 1);
    }
    void add_linear(const std::string& name, const Extents& shape, std::optional<Type> type = {}) {
        add_matrix(name, shape, type);
        if (shape_.is("gpt-oss")) add_random(name + ".bias", Extents(shape.begin(), shape.end() - 1), f32);
    }

    void add_norms() {
        add_gain("attn_norm");
        add_gain(shape_.is_qwen35() || shape_.is("gpt-oss") ? "post_attention_norm" : "ffn_norm");
        if (shape_.architecture.starts_with("gemma")) add_gain("post_attention_norm"), add_gain("post_ffw_norm");
    }

    void add_attention() {
        const bool is_narrow = shape_.is("gemma4") && !is_last_of(gemma4_period, layer_);
        const bool has_cache = !shape_.has_layer_inputs() || layer_ < gemma4_caches;
        const std::int64_t width = is_narrow ? gemma4_window_width : shape_.head_width, queries = shape_.heads * width;
        add_linear("attn_q", {shape_.is_qwen35() ? 2 * queries : queries, shape_.width});
        if (has_cache)
            for (const char* name : {"attn_k", "attn_v"})
                add_linear(name, {kv_heads_of(shape_, layer_) * width, shape_.width});
        add_linear("attn_output", {shape_.width, queries});
        if (shape_.is("gpt-oss")) add_gain("attn_sinks", shape_.heads);
        if (shape_.is("gpt-oss") || shape_.is("llama")) return;
        add_gain("attn_q_norm", width);
        if (has_cache) add_gain("attn_k_norm", width);
    }

    void add_delta_net() {
        const llm::DeltaNetSizes& net = qwen35_delta_net;
        add_matrix("attn_qkv", {net.channels(), shape_.width});
        add_matrix("attn_gate", {net.values(), shape_.width});
        for (const char* name : {"ssm_alpha", "ssm_beta"}) add_matrix(name, {net.value_heads, shape_.width});
        add_matrix("ssm_conv1d", {net.channels(), net.taps}, f32);
        add_random("ssm_dt.bias", {net.value_heads}, f32);
        add_filled("ssm_a", net.value_heads, -0.1F);
        add_gain("ssm_norm", net.value_width);
        add_matrix("ssm_out", {shape_.width, net.values()});
    }

    void add_feed_forward() {
        const std::int64_t width = shape_.width, inner = shape_.feed_forward_width, experts = shape_.experts;
        if (experts > 0) add_linear("ffn_gate_inp", {experts, width}, f32);
        const auto add = [&](const std::string& name, std::int64_t outputs, std::int64_t inputs) {
            experts > 0 ? add_linear(name + "_exps", {experts, outputs, inputs}) : add_linear(name, {outputs, inputs});
        };
        add("ffn_gate", inner, width), add("ffn_up", inner, width), add("ffn_down", width, inner);
    }

    void add_shared_network() {
        const std::int64_t width = shape_.width, inner = shape_.shared_width;
        const std::string ending = shape_.is_qwen35() ? "_shexp" : "";
        add_matrix("ffn_gate" + ending, {inner, width}), add_matrix("ffn_up" + ending, {inner, width});
        add_matrix("ffn_down" + ending, {width, inner});
        if (shape_.is_qwen35()) return add_matrix("ffn_gate_inp_shexp", {width}, f32);
        for (const char* name : {"pre_ffw_norm_2", "post_ffw_norm_1", "post_ffw_norm_2"}) add_gain(name);
        add_filled("ffn_gate_inp.scale", width, 1), add_filled("ffn_down_exps.scale", shape_.experts, 1);
    }

    void add_layer_input() {
        add_matrix("inp_gate", {gemma4_input_width, shape_.width});
        add_matrix("proj", {shape_.width, gemma4_input_width});
        add_gain("post_norm");
    }

    ModelShape shape_;
    bool is_mix_;
    Type type_;
    std::int64_t layer_ = 0;
    std::string prefix_;
    std::vector<Weight> weights_;
};

}  // namespace

WeightFile synthetic_model(std::string_view shape, const std::string& quant, std::int64_t layers) {
    const auto found = std::ranges::find(shapes, shape, &ModelShape::name);
    if (found == shapes.end())
        throw programs::UsageError(
            fmt::format("there is no shape '{}'; the shapes are {}", shape, synthetic_shape_names()));
    if (layers > found->layers) throw programs::UsageError(fmt::format("{} has only {} layers", shape, found->layers));
    ModelShape cut = *found;
    if (layers > 0) cut.layers = layers;
    return {metadata_of(cut), SyntheticWeights(cut, quant).all()};
}

std::string synthetic_shape_names() {
    std::string names;
    for (const auto& shape : shapes) names += fmt::format("{}{}", names.empty() ? "" : ", ", shape.name);
    return names;
}

}  // namespace quern::bench

// GPT-2: layer norms, a table of positions, and a GELU network, all with biases.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "llm/model/architecture.hpp"
#include "llm/model/pass.hpp"
#include "llm/model/weight_views.hpp"

namespace quern::llm {

namespace {

/// The last norm makes a few columns hundreds of times as large as the others. A quantized product would round their
/// neighbours away, at a cost of 1.5% in perplexity, so the columns with the greatest gains are multiplied in f32.
Block gpt2_logits(const LayerNorm& norm, const Linear& output) {
    if (!is_quantized(output.matrix.type())) return [=](const Value& x) { return output(norm(x)); };
    const std::vector<float> gains = decode(f32, norm.gain.bytes());
    const std::int64_t width = std::ssize(gains), count = std::min<std::int64_t>(32, width / 2);
    std::vector<std::int64_t> loud(width);
    std::iota(loud.begin(), loud.end(), 0);
    std::ranges::stable_sort(loud, std::greater{}, [&](std::int64_t i) { return std::fmax(std::abs(gains[i]), 0.F); });
    loud.resize(count);

    std::vector<float> ones(count * width);
    for (std::int64_t i = 0; i < count; ++i) ones[i * width + loud[i]] = 1;
    const Linear pick_loud{Weight("loud columns", f32, {count, width}, ones)},
        from_loud{columns_of(output.matrix, loud)};
    const LayerNorm quiet{with_zeros_at(norm.gain, loud), with_zeros_at(norm.bias, loud), norm.eps};
    return [=](const Value& x) {
        const Value rest = output(quiet(x));
        return rest + from_loud(pick_loud(norm(x)));
    };
}

}  // namespace

Decoder load_gpt2(const Loader& loader) {
    const std::int64_t width = loader.dimensions().width;
    const std::int64_t inner = loader.settings().count("feed_forward_length", 4 * width);
    if (loader.dimensions().heads * loader.dimensions().head_width != width)
        loader.settings().refuse("attention.head_count", "must divide the model's width");
    const auto load_layer = [&](const Loader& layer) {
        const Linear qkv = layer.linear("attn_qkv", 3 * width, width);
        const auto third = [&](int which) {
            Linear linear{part_of(qkv.matrix, which * width, width)};
            if (qkv.bias) linear.bias = part_of(*qkv.bias, which * width, width);
            return linear;
        };
        const Linear up = layer.linear("ffn_up", inner, width), down = layer.linear("ffn_down", width, inner);
        return Layer{
            .attention_norm = layer.layer_norm("attn_norm"),
            .attention = SelfAttention{third(0), third(1), third(2), layer.linear("attn_output", width, width)},
            .feed_forward_norm = layer.layer_norm("ffn_norm"),
            .feed_forward = [=](const Value& x) { return down(gelu(up(x))); }};
    };
    const Loader::Ends ends = loader.ends();
    const Weight positions = loader.floats("position_embd", {loader.dimensions().context, width});
    const auto embedding = [tokens = ends.embedding, positions](Pass& pass) {
        const Value x = tokens(pass);
        return x + get_rows(pass.weight(positions), pass.positions());
    };
    return {embedding, loader.layers(load_layer), gpt2_logits(loader.layer_norm("output_norm"), ends.output)};
}

Translation translate_gpt2(const Metadata& config) {
    const Settings settings(config);
    settings.require("activation_function", std::string("gelu_new"));
    settings.require("scale_attn_weights", true);
    settings.require("scale_attn_by_inverse_layer_idx", false);
    const std::int64_t width = settings.count("n_embd");
    return {.settings = {{"context_length", settings.count("n_positions")},
                         {"block_count", settings.count("n_layer")},
                         {"embedding_length", width},
                         {"feed_forward_length", settings.count("n_inner", 4 * width)},
                         {"attention.head_count", settings.count("n_head")},
                         {"attention.layer_norm_epsilon", settings.positive("layer_norm_epsilon", 1e-5)}},
            .names = {{"token_embd", "wte"},
                      {"position_embd", "wpe"},
                      {"output_norm", "ln_f"},
                      {"blk.#.attn_norm", "h.#.ln_1"},
                      {"blk.#.attn_qkv", "h.#.attn.c_attn"},
                      {"blk.#.attn_output", "h.#.attn.c_proj"},
                      {"blk.#.ffn_norm", "h.#.ln_2"},
                      {"blk.#.ffn_up", "h.#.mlp.c_fc"},
                      {"blk.#.ffn_down", "h.#.mlp.c_proj"}},
            .tied = settings.get_or("tie_word_embeddings", true),
            // transformers' Conv1D keeps its matrix as [inputs, outputs].
            .adapt = [](const std::string& name, const Weight& stored) {
                return name.starts_with("blk.") && stored.shape().size() == 2 ? transposed(stored) : stored;
            }};
}

}  // namespace quern::llm

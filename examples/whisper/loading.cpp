// Reads a model from transformers' files.
#include <fmt/core.h>

#include <quern/error.hpp>

#include "models/architectures/loader.hpp"
#include "models/files/split_files.hpp"
#include "models/files/weight_views.hpp"
#include "whisper/model.hpp"
#include "whisper/spectrogram.hpp"

namespace quern::whisper {
namespace {

/// Makes the blocks of the encoder or the decoder.
struct Half {
    const llm::Checkpoint& checkpoint;
    std::optional<Type> type;
    /// "encoder" or "decoder".
    std::string side;
    llm::Settings config{checkpoint.metadata()};
    std::int64_t width = config.count("d_model");

    Weight stored(const std::string& name, const Extents& shape) const {
        return checkpoint.weight(fmt::format("model.{}.{}", side, name), shape);
    }
    Weight floats(const std::string& name, const Extents& shape) const { return stored(name, shape).converted(f32); }

    llm::Linear linear(const std::string& name, std::int64_t outputs, std::int64_t inputs, bool biased = true) const {
        const Weight matrix = stored(name + ".weight", {outputs, inputs});
        return {type ? matrix.converted(llm::matrix_type(*type, inputs)) : matrix,
                biased ? std::optional(floats(name + ".bias", {outputs})) : std::nullopt};
    }

    llm::LayerNorm norm(const std::string& name) const {
        return {floats(name + ".weight", {width}), floats(name + ".bias", {width}), 1e-5F};
    }

    Encoder::Convolution convolution(const std::string& name, std::int64_t channels) const {
        return {floats(name + ".weight", {width, channels, 3}), floats(name + ".bias", {width})};
    }

    Attention attention(std::int64_t layer, std::string_view kind) const {
        const std::string name = fmt::format("layers.{}.{}", layer, kind), setting = side + "_attention_heads";
        const std::int64_t heads = config.count(setting);
        if (width % heads != 0) config.refuse(setting, fmt::format("must divide the width of {}", width));
        return {norm(name + "_layer_norm"),
                linear(name + ".q_proj", width, width),
                linear(name + ".k_proj", width, width, false),
                linear(name + ".v_proj", width, width),
                linear(name + ".out_proj", width, width),
                heads};
    }

    FeedForward feed_forward(std::int64_t layer) const {
        const std::string name = fmt::format("layers.{}.", layer);
        const std::int64_t inner = config.count(side + "_ffn_dim");
        return {norm(name + "final_layer_norm"), linear(name + "fc1", inner, width),
                linear(name + "fc2", width, inner)};
    }
};

Encoder load_encoder(const Half& half) {
    const std::int64_t positions = half.config.count("max_source_positions");
    std::vector<Encoder::Layer> layers;
    for (std::int64_t i = 0; i < half.config.count("encoder_layers"); ++i)
        layers.push_back({half.attention(i, "self_attn"), half.feed_forward(i)});
    return {half.convolution("conv1", half.config.count("num_mel_bins")), half.convolution("conv2", half.width),
            half.floats("embed_positions.weight", {positions, half.width}), std::move(layers), half.norm("layer_norm")};
}

Decoder load_decoder(const Half& half) {
    std::vector<Decoder::Layer> layers;
    for (std::int64_t i = 0; i < half.config.count("decoder_layers"); ++i)
        layers.push_back({half.attention(i, "self_attn"), half.attention(i, "encoder_attn"), half.feed_forward(i)});
    const auto table = [&](const Weight& stored) {
        return half.type ? stored.converted(llm::output_type(*half.type, half.width)) : stored;
    };
    const Extents shape{half.config.count("vocab_size"), half.width};
    const Weight input = half.stored("embed_tokens.weight", shape), embedding = table(input);
    // Whatever the config says, transformers uses an output matrix that the files hold.
    const bool has_output =
        half.checkpoint.contains("proj_out.weight") || !half.config.get_or("tie_word_embeddings", true);
    const Weight output = has_output ? half.checkpoint.weight("proj_out.weight", shape) : input;
    return {embedding, half.floats("embed_positions.weight", {half.config.count("max_target_positions"), half.width}),
            std::move(layers), half.norm("layer_norm"),
            !has_output || llm::same_values(output, input) ? embedding : table(output)};
}

/// transformers reads no other setting when it transcribes. The rest are for training, or for other heads.
Metadata read_config(const std::filesystem::path& folder) {
    Metadata settings = llm::read_config_json(folder / "config.json");
    const llm::Settings config(settings);
    config.require("model_type", std::string("whisper"));
    config.require("activation_function", std::string("gelu"));
    config.require("scale_embedding", false);
    config.require("is_encoder_decoder", true);
    for (const auto& [alias, key] : {std::pair{"hidden_size", "d_model"},
                                     {"num_attention_heads", "encoder_attention_heads"},
                                     {"num_hidden_layers", "encoder_layers"},
                                     {"num_key_value_heads", "encoder_attention_heads"}})
        config.require(alias, config.count(key));
    for (const auto& entry : settings.items())
        if (entry.first.starts_with("quantization_config.")) config.refuse(entry.first, "only float weights are read");
    return settings;
}

/// Refuses a model that was trained on other spectrograms than Whisper's.
void check_front_end(const std::filesystem::path& path, const Model& model) {
    if (!std::filesystem::exists(path)) return;
    const llm::Settings front_end(llm::read_config_json(path));
    front_end.require("sampling_rate", sample_rate);
    front_end.require("hop_length", hop);
    front_end.require("n_fft", frame_samples);
    front_end.require("feature_size", model.bands());
    front_end.require("chunk_length", model.window() / frames_per_second);
    for (const char* key : {"dither", "padding_value"})
        if (front_end.get_or(key, 0.0) != 0) front_end.refuse(key, "only 0 is supported");
}

}  // namespace

void Model::check_config(const std::filesystem::path& folder) { read_config(folder); }

Model Model::open(const std::filesystem::path& folder, std::optional<Type> type) {
    if (!std::filesystem::is_directory(folder))
        throw FileError(
            fmt::format("{} is not a folder; Whisper models are read as transformers saves them", folder.string()));
    const Metadata settings = read_config(folder);
    const llm::Checkpoint checkpoint(WeightFile::joined(settings, {llm::open_safetensors(folder)}));
    Model model{load_encoder({checkpoint, type, "encoder"}), load_decoder({checkpoint, type, "decoder"})};
    // A key's bias adds the same to all scores of a query, which the softmax takes away.
    checkpoint.refuse_untaken([](const std::string& name) { return name.ends_with(".k_proj.bias"); });
    check_front_end(folder / "preprocessor_config.json", model);
    return model;
}

}  // namespace quern::whisper

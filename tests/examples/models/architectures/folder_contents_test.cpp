// Each setting and tensor of a Hugging Face folder does what it does in transformers, or is refused by name.
// real_settings.py compares many more with transformers itself.
#include <fmt/core.h>

#include "models/architectures/hugging_face.hpp"
#include "models/files/weight_views.hpp"
#include "tests/examples/models/edited_model.hpp"
#include "tests/support/errors.hpp"

namespace quern::llm::tiny {
namespace {

Metadata settings_of(const EditedFolder& edited) { return translated_settings(edited.folder.path()); }

TEST_CASE("A config that cannot be followed is refused by name, without its weights", "[llm]") {
    const auto [fixture, json, cause] = GENERATE(table<std::string, std::string, std::string>({
        {"tiny-llama", R"({"quantization_config": {"load_in_4bit": true}})", "'quantization_config.load_in_4bit'"},
        {"tiny-llama", R"({"per_layer_config": {"1": {"intermediate_size": 8}}})", "'per_layer_config.1."},
        {"tiny-llama", R"({"transformers_weights": "other.safetensors"})", "'transformers_weights'"},
        {"tiny-llama", R"({"architectures": ["LlamaForSequenceClassification"]})", "'architectures'"},
        {"tiny-llama", R"({"rope_parameters": {"alpha": 1000}})", "'rope_parameters.alpha'"},
        {"tiny-llama", R"({"rope_scaling": {"type": "linear", "factor": 2}})", "'rope_parameters.rope_theta' is 500"},
        {"tiny-llama", R"({"num_key_value_heads": 3})", "must divide the 4 query heads"},
        {"tiny-mistral", R"({"is_causal": false})", "'is_causal'"},
        {"tiny-qwen2", R"({"layer_types": ["full_attention", "chunked_attention"]})", "'layer_types'"},
        {"tiny-qwen2", R"({"use_sliding_window": false})", "'use_sliding_window'"},
        {"tiny-qwen2", R"({"rope_parameters": {"full_attention": {"rope_theta": 5}}})", "full_attention.rope_theta'"},
        {"tiny-qwen2", R"({"rope_parameters": {"partial_rotary_factor": 0.5}})", "partial_rotary_factor'"},
        {"tiny-gemma3", R"({"rope_parameters": {"rope_theta": 5}})", "'rope_parameters.rope_theta'"},
        {"tiny-gemma3", R"({"use_bidirectional_attention": true})", "'use_bidirectional_attention'"},
        {"tiny-gpt2", R"({"activation_function": "gelu"})", "'activation_function'"},
    }));
    CAPTURE(json);
    EditedFolder edited(fixture);
    CHECK_NOTHROW(check_config(edited.folder.path()));
    edited.set(json);
    const std::string named = cause;
    CHECK_ERROR(FileError, named, check_config(edited.folder.path()));
    CHECK_ERROR(FileError, named, edited.load());
}

TEST_CASE("Keys that transformers does not apply change nothing", "[llm]") {
    const auto [fixture, json] = GENERATE(table<std::string, std::string>({
        {"tiny-llama", R"({"rope_interleaved": false, "trainer": {"version": 2}, "hidden_act": "swish"})"},
        {"tiny-llama", R"({"sliding_window": 3, "layer_types": ["sliding_attention", "sliding_attention"]})"},
        {"tiny-mistral", R"({"rope_scaling": {"type": "dynamic", "factor": 2}, "attention_bias": true})"},
        {"tiny-qwen3", R"({"rope_parameters": {"attn_factor": 0.8, "mscale": 2}})"},
        {"tiny-gemma3", R"({"attn_logit_softcapping": 1.0})"},
        {"tiny-gpt2", R"({"n_ctx": 5, "n_head": 1, "num_attention_heads": 2})"},
    }));
    CAPTURE(json);
    CHECK(EditedFolder(fixture).set(json).error() < equivalent);
}

TEST_CASE("A missing key has transformers' default, which null turns off", "[llm]") {
    EditedFolder mistral("tiny-mistral");
    CHECK(settings_of(mistral.erase("sliding_window")).get<std::int64_t>("llama.attention.sliding_window") == 4096);
    CHECK_FALSE(settings_of(mistral.set(R"({"sliding_window": null})")).contains("llama.attention.sliding_window"));
    CHECK(settings_of(mistral.erase("num_key_value_heads")).get<std::int64_t>("llama.attention.head_count_kv") == 8);
    CHECK(settings_of(EditedFolder("tiny-qwen3").erase("head_dim")).get<std::int64_t>("qwen3.attention.key_length") ==
          128);
}

TEST_CASE("YaRN's magnitude and causality reach GGUF's settings", "[llm]") {
    EditedFolder qwen("tiny-qwen3");
    qwen.set(R"({"is_causal": false, "rope_parameters": {"attention_factor": 2, "truncate": false}})");
    const Metadata settings = settings_of(qwen);
    CHECK(settings.get<double>("qwen3.rope.scaling.attn_factor") == Approx(2 / 1.0693147));
    CHECK_FALSE(settings.get<bool>("qwen3.rope.scaling.yarn_truncate"));
    CHECK_FALSE(qwen.load().dimensions.causal);
}

TEST_CASE("The ends are tied as transformers ties them", "[llm]") {
    CHECK(EditedFolder("tiny-llama").set(R"({"tie_word_embeddings": true})").error() < equivalent);

    EditedFolder tied("tiny-qwen2");
    CHECK_ERROR(FileError, "no weight 'lm_head.weight'", tied.set(R"({"tie_word_embeddings": false})").load());
    tied.set(R"({"tie_word_embeddings": true})");
    tied.tensors.emplace("lm_head.weight", tied.tensors.at("model.embed_tokens.weight").converted(f32));
    CHECK_FALSE(tied.open().contains("output.weight"));
    tied.tensors.erase("model.embed_tokens.weight");
    CHECK(tied.error() < equivalent);
}

TEST_CASE("The config decides which biases count", "[llm]") {
    EditedFolder llama("tiny-llama");
    CHECK(llama.set(R"({"mlp_bias": true})").error() < equivalent);
    llama.tensors.emplace("model.layers.1.mlp.down_proj.bias", filled({32}, 1));
    CHECK(llama.error() > 100 * equivalent);
    CHECK(llama.set(R"({"mlp_bias": false})").error() < equivalent);

    EditedFolder qwen("tiny-qwen2");
    qwen.tensors.erase("model.layers.1.self_attn.k_proj.bias");
    CHECK_ERROR(FileError, "no weight 'model.layers.1.self_attn.k_proj.bias'", qwen.load());
}

TEST_CASE("A folder's tensor that has no place is refused by name", "[llm]") {
    CHECK_ERROR(FileError, "no place for the tensor 'model.layers.1.",
                EditedFolder("tiny-llama").set(R"({"num_hidden_layers": 1})").load());
    CHECK_ERROR(FileError, "vocab_size' is 60", EditedFolder("tiny-llama").set(R"({"vocab_size": 60})").load());
    CHECK_ERROR(FileError, "no weight 'model.layers.0.mlp.gate_proj.weight'",
                EditedFolder("tiny-qwen3-moe").set(R"({"decoder_sparse_step": 2})").load());
    for (const std::string name : {"model.layers.0.self_attn.q_norm.weight", "model.layers.0.self_attn.o_proj.bias",
                                   "model.layers.0.mlp.up_proj.weight_scale", "lm_head.bias", "score.weight"}) {
        EditedFolder edited("tiny-mistral");
        edited.tensors.emplace(name, filled({32}, 1));
        CHECK_ERROR(FileError, "no place for the tensor '" + name, edited.load());
    }
    const EditedFolder adapted("tiny-llama");
    adapted.folder.write("adapter_model.safetensors", "");
    CHECK_ERROR(FileError, "adapter_model.safetensors is an adapter", adapted.load());
}

TEST_CASE("Leftover tensors of published folders change nothing", "[llm]") {
    for (const auto& [fixture, name] : {std::pair{"tiny-llama", "model.layers.0.self_attn.rotary_emb.inv_freq"},
                                        {"tiny-gpt2", "transformer.h.0.attn.bias"},
                                        {"tiny-gpt2", "transformer.h.0.attn.masked_bias"},
                                        {"tiny-gemma3", "vision_tower.vision_model.post_layernorm.weight"},
                                        {"tiny-gemma3", "model.multi_modal_projector.mm_input_projection_weight"}}) {
        CAPTURE(name);
        EditedFolder edited(fixture);
        edited.tensors.emplace(name, filled({8}, 1));
        CHECK(edited.error() < equivalent);
    }
}

TEST_CASE("Experts may be saved as transformers holds them", "[llm]") {
    EditedFolder edited("tiny-qwen3-moe");
    const auto take_stack = [&](const std::string& name) {
        std::vector<Weight> matrices;
        for (const int expert : {0, 1, 2})
            matrices.push_back(
                edited.tensors.extract(fmt::format("model.layers.0.mlp.experts.{}.{}.weight", expert, name)).mapped());
        return stacked(name, matrices);
    };
    edited.tensors.emplace("model.layers.0.mlp.experts.gate_up_proj",
                           joined({take_stack("gate_proj"), take_stack("up_proj")}));
    edited.tensors.emplace("model.layers.0.mlp.experts.down_proj", take_stack("down_proj"));
    CHECK(edited.error() < equivalent);
}

}  // namespace
}  // namespace quern::llm::tiny

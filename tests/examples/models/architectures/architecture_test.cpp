#include <cmath>
#include <numeric>

#include "graph/src/plan/planner.hpp"
#include "models/architectures/loader.hpp"
#include "models/blocks/pass.hpp"
#include "models/files/weight_views.hpp"
#include "tests/examples/models/tiny_models.hpp"
#include "tests/support/described.hpp"
#include "tests/support/device.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/harness.hpp"

namespace quern::llm::tiny {
namespace {

#define EVERY_TINY_MODEL                                                                                \
    GENERATE("tiny-llama", "tiny-mistral", "tiny-qwen2", "tiny-qwen3", "tiny-qwen3-moe", "tiny-qwen35", \
             "tiny-qwen35-moe", "tiny-gemma3", "tiny-gemma4", "tiny-gemma4-moe", "tiny-gpt-oss", "tiny-gpt2")

void check_on_device(const std::string& name) {
    CAPTURE(name);
    const Expected expected(name);
    Session session = exact_session(load(name), {.logits = Logits::all});
    for (const std::size_t piece : {37, 1, 5, 20}) {
        CAPTURE(piece);
        CHECK(worst_error(feed_in_pieces(session, expected.tokens, piece), expected.logits) < equivalent);
    }
}

/// Layers after the last that writes a cache or a state then see one token alone.
void check_last_logits(const std::string& name) {
    CAPTURE(name);
    const Expected expected(name);
    const Model model = load(name);
    const std::int64_t count = std::ssize(expected.tokens);
    Pass pass(model.dimensions, test::device(), {count, count, f32, Logits::last});
    const Value logits = model.forward(pass);
    Plan plan = test::compile_with(pass.graph(), {logits}, test::host_only(pass.graph(), true));
    std::vector<Token> positions(count);
    std::iota(positions.begin(), positions.end(), 0);
    plan.set(pass.past(), 0), plan.set(pass.ids(), expected.tokens), plan.set(pass.positions(), positions);
    // The second run starts afresh, whatever the first has left in the states.
    for (int run = 0; run < 2; ++run) {
        plan.run();
        CHECK(worst_error(plan.read<float>(logits), expected.logits_at(count - 1)) < equivalent);
    }
}

TEST_CASE("Every architecture's logits match transformers', fused or not", "[llm]") {
    const std::string name = EVERY_TINY_MODEL;
    CAPTURE(name);
    CHECK(error_on_host(name, name) < equivalent);
    CHECK(error_on_host(name, name, {.fuse = false}) < equivalent);
    check_last_logits(name);
}

TEST_CASE("GGUF files from the gguf package give the same logits", "[llm]") {
    for (const std::string name : {"tiny-llama", "tiny-qwen35", "tiny-gemma4", "tiny-gpt-oss", "tiny-gpt2"})
        CHECK(error_on_host(name + "/model.gguf", name) < equivalent);
}

TEST_CASE("Llama's logits match on the device, however the prompt is fed", "[llm]") { check_on_device("tiny-llama"); }

TEST_CASE("Every architecture's logits match on the device", "[llm][.][slow]") { check_on_device(EVERY_TINY_MODEL); }

TEST_CASE("A decoded layer takes few steps, which on NVIDIA are chained in one kernel", "[llm]") {
    // These are for each model's first layer, which has a delta net in tiny-qwen35 and attention in tiny-qwen35-moe.
    const auto [name, on_cpu, on_nvidia] =
        GENERATE(table<std::string, std::size_t, std::size_t>({{"tiny-qwen2", 5, 5},
                                                               {"tiny-qwen3", 5, 5},
                                                               {"tiny-gemma3", 7, 5},
                                                               {"tiny-qwen3-moe", 8, 6},
                                                               {"tiny-qwen35", 8, 8},
                                                               {"tiny-gemma4", 10, 7},
                                                               {"tiny-qwen35-moe", 12, 10},
                                                               {"tiny-gemma4-moe", 14, 10},
                                                               {"tiny-gpt-oss", 8, 6}}));
    CAPTURE(name);
    const auto decoding = [model = load(name)](const Capabilities& device, std::size_t layers) {
        Decoder decoder = *model.forward.target<Decoder>();
        decoder.layers.assign(layers, Layer(decoder.layers.front()));
        Pass pass(model.dimensions, test::device(), {.context = 48, .batch = 1, .logits = Logits::all, .holders = 1});
        return detail::Planner({device}).plan(pass.graph(), {decoder(pass)}).lists.at(0);
    };
    const auto steps = [&](const Capabilities& device) {
        return decoding(device, 3).steps.size() - decoding(device, 2).steps.size();
    };
    CHECK(steps(test::eight_cores()) == on_cpu);
    CHECK(steps(test::hopper()) == on_nvidia);
    CHECK(decoding(test::hopper(), 3).chains.size() == 1);
}

TEST_CASE("GPT-2's loudest columns do not drown their neighbours in a quantized output", "[llm]") {
    const WeightFile file = WeightFile::open(fixtures / "tiny-gpt2/model.gguf");
    std::vector<Weight> weights = file.weights();
    for (Weight& weight : weights) {
        std::vector<float> values = values_of(weight);
        // Column 5 gets a great gain, and no say in the logits.
        if (weight.name() == "output_norm.weight") values[5] = 1000;
        if (weight.name() == "token_embd.weight")
            for (std::size_t at = 5; at < values.size(); at += weight.columns()) values[at] = 0;
        weight = Weight(weight.name(), weight.name() == "token_embd.weight" ? q8_0 : f32, weight.shape(), values);
    }
    const Model model = load_model(Checkpoint({file.metadata(), weights}));
    const std::vector<Token> tokens = Expected("tiny-gpt2").tokens;
    Session session(model, test::device(), {.batch = 1, .logits = Logits::all});
    CHECK(worst_error(feed_in_pieces(session, tokens, 1), logits_on_host(model, tokens)) < 2e-2);
}

TEST_CASE("Each KV cache type is as near as its bits allow", "[llm]") {
    double finer = equivalent;
    for (const auto& [type, limit] : {std::pair{f16, 5e-3}, {q8_0, 5e-2}, {q4_0, 0.8}}) {
        const double error = error_on_host("tiny-qwen3", "tiny-qwen3", {.cache_type = type});
        CHECK(error > finer);
        CHECK(error < limit);
        finer = error;
    }
    CHECK_ERROR(ArgumentError, "a q8_0 KV cache needs heads that are a multiple of 32",
                Session(load("tiny-llama"), test::device(), {.cache_type = q8_0}));
}

TEST_CASE("Each KV cache type works on the device as on the host", "[llm][.][slow]") {
    const Type type = GENERATE(f16, q8_0, q4_0);
    const std::size_t piece = GENERATE(1, 37);
    CAPTURE(name_of(type), piece);
    const Expected expected("tiny-qwen2");
    // Products of f32 weights are exact, so attention is the only source of error.
    const Model model = load("tiny-qwen2", {.quant = f32});
    Session session(model, test::device(), {.logits = Logits::all, .cache_type = type});
    CHECK(session.memory().state == 2 * 2 * 48 * bytes_of(type, 32));
    CHECK(worst_error(feed_in_pieces(session, expected.tokens, piece),
                      logits_on_host(model, expected.tokens, {.cache_type = type})) < 2e-2);
}

TEST_CASE("Settings are also read where transformers 4 kept them", "[llm]") {
    const ScratchModel llama("tiny-llama");
    llama.replace("config.json", R"("rope_theta": 500.0,)", "");
    llama.replace("config.json", R"("rope_parameters")", R"("rope_theta": 500, "rope_scaling")");
    CHECK(error_on_host(llama.path(), "tiny-llama") < equivalent);

    const ScratchModel qwen("tiny-qwen2");
    qwen.replace("config.json", "layer_types", "unused");
    CHECK(error_on_host(qwen.path(), "tiny-qwen2") < equivalent);

    // As the models with images have it: nested, and without what has its default value.
    const ScratchModel gemma("tiny-gemma3");
    gemma.write("config.json", R"({"model_type": "gemma3", "text_config": {"hidden_size": 32, "intermediate_size": 32,
        "num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 32,
        "rms_norm_eps": 1e-3, "query_pre_attn_scalar": 50, "final_logit_softcapping": 3, "sliding_window": 9,
        "sliding_window_pattern": 2, "rope_theta": 500, "rope_local_base_freq": 50,
        "rope_scaling": {"factor": 2, "rope_type": "linear"}}})");
    // transformers does not cap the logits of such a model.
    const Expected capped("tiny-gemma3");
    std::vector<float> logits = logits_on_host(load(gemma.path()), capped.tokens);
    for (float& logit : logits) logit = 3 * std::tanh(logit / 3);
    CHECK(worst_error(logits, capped.logits) < equivalent);
}

TEST_CASE("Quantizing on load equals rounding the matrices first", "[llm]") {
    const std::string name = GENERATE("tiny-llama", "tiny-gpt2");
    CAPTURE(name);
    const WeightFile file = WeightFile::open(fixtures / name / "model.gguf");
    std::vector<Weight> rounded = file.weights();
    for (Weight& weight : rounded)
        if (weight.rows() > 1 && weight.columns() % block_size(q8_0) == 0 && weight.name() != "position_embd.weight")
            weight = weight.converted(q8_0).converted(f32);

    const Expected original(name);
    const auto logits = logits_on_host(load(name, {.quant = q8_0}), original.tokens);
    const Model reference = load_model(Checkpoint({file.metadata(), rounded}));
    CHECK(worst_error(logits, logits_on_host(reference, original.tokens)) < equivalent);
    CHECK(worst_error(logits, original.logits) > equivalent);
    CHECK_ERROR(ArgumentError, "iq1_s needs an importance file", load(name, {.quant = iq1_s}));
}

TEST_CASE("Quantizing falls back where blocks do not divide a row, and spares the output", "[llm]") {
    CHECK(matrix_type(q4_k, 512) == q4_k);
    CHECK(matrix_type(q3_k, 576) == iq4_nl);
    CHECK(matrix_type(q4_k, 576) == q5_0);
    CHECK(matrix_type(q5_k, 576) == q5_1);
    CHECK(matrix_type(q4_0, 72) == f16);
    CHECK(output_type(q4_0, 512) == q6_k);
    CHECK(output_type(q4_0, 576) == q8_0);
    CHECK(output_type(f16, 512) == f16);

    const auto ends_of = [](const std::string& name) {
        std::vector<NamedWeight> taken;
        return Loader(open_checkpoint(fixtures / name), {load(name).dimensions}, {.quant = q4_0}, taken).ends();
    };
    const Loader::Ends untied = ends_of("tiny-llama"), tied = ends_of("tiny-gpt2");
    CHECK(untied.embedding.table.type() == q4_0);
    CHECK(untied.output.matrix.type() == q8_0);
    CHECK(tied.embedding.table == tied.output.matrix);
    CHECK(tied.embedding.table.type() == q8_0);
}

TEST_CASE("Rearranged weights can be read in parts, in any order and again", "[llm]") {
    using Floats = std::vector<float>;
    const Weight swapped = transposed(Weight("w", f16, {2, 3}, Floats{1, 2, 3, 4, 5, 6}));
    CHECK(swapped.shape() == Extents{3, 2});
    CHECK(values_of(part_of(swapped, 2, 1)) == Floats{3, 6});
    CHECK(values_of(part_of(swapped, 0, 2)) == Floats{1, 4, 2, 5});
    CHECK(values_of(swapped) == Floats{1, 4, 2, 5, 3, 6});

    CHECK(values_of(part_of(stacked("both", {swapped, plus_one(swapped).converted(f16)}), 1, 2)) ==
          Floats{2, 5, 3, 6, 3, 6, 4, 7});
    CHECK(same_values(swapped, swapped.converted(bf16)));
    CHECK_FALSE(same_values(swapped, plus_one(swapped)));

    const Floats counting{0, 1, 2, 3, 4, 5, 6, 7};
    CHECK(values_of(with_halves_interleaved(Weight("b", f32, {8}, counting), 4)) == Floats{0, 2, 1, 3, 4, 6, 5, 7});
    CHECK(values_of(part_of(with_halves_interleaved(Weight("w", f32, {8, 1}, counting), 4), 2, 4)) ==
          Floats{1, 3, 4, 6});

    const Weight stack("s", f32, {2, 2, 2}, counting);
    const Source backwards = [](std::int64_t at) { return 1 - at; };
    CHECK(values_of(transposed(stack)) == Floats{0, 2, 1, 3, 4, 6, 5, 7});
    CHECK(values_of(rows_from(stack, 1, backwards)) == Floats{2, 3, 6, 7});
    CHECK(values_of(columns_from(stack, 2, backwards).row_range(1, 2)) == Floats{3, 2, 5, 4});
}

}  // namespace
}  // namespace quern::llm::tiny

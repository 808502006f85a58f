// What the files of a model's folder may hold, and the names that they may give.
#include <nlohmann/json.hpp>

#include "common/model_files.hpp"
#include "models/files/settings.hpp"
#include "tests/examples/models/tiny_models.hpp"
#include "tests/support/quick_refusal.hpp"

namespace quern::llm::tiny {
namespace {

TEST_CASE("A model's JSON past a limit is refused at little cost", "[llm][limits]") {
    constexpr std::size_t mebi = 1 << 20;
    const test::ScratchFolder folder;
    const auto check = [&](const std::string& cause, const std::string& text, std::size_t length = 0) {
        folder.write("config.json", text);
        if (length != 0) std::filesystem::resize_file(folder / "config.json", length);
        test::check_quick_refusal(cause, [&] { read_config_json(folder / "config.json"); });
    };
    check("more than 67108864 bytes", "{", 64 * mebi + 1);
    check("more than 33554432 bytes of UTF-16", "\xFF\xFE{", 64 * mebi);
    check("more than 32 levels of JSON nesting", "\r\n" + std::string(64 * mebi - 35, ' ') + std::string(33, '['));
    check("more than 4194304 bytes in a string", '"' + std::string(4 * mebi + 1, 's') + '"');
    check("more than 4194304 bytes in a string", '"' + std::string(4 * mebi + 1, ' ') + '"');
    check("more than 4194304 bytes in a string", '"' + std::string(64 * mebi - 1, 's'));
    check("more than 1048576 entries in a list or object", "[" + test::numbered("0", mebi + 1) + "]");
    check("more than 4194304 JSON values", "[" + test::numbered("[" + test::numbered("0", mebi) + "]", 4) + "]");
    const std::string literals = "[" + test::numbered("[" + test::numbered("false", mebi) + "]", 4) + "]";
    check("more than 4194304 JSON values", literals + std::string(64 * mebi - literals.size(), ' '));
    check("more than 32 levels of JSON nesting",
          "\xEF\xBB\xBF\xEF\xBB\xBF[0." + std::string(63 * mebi, '1') + ',' + std::string(32, '['));
    check("bytes in the full names of its settings",
          "{\"" + std::string(mebi, 'k') + "\":{" + test::numbered("\"#\":1", 1000) + "}}");

    folder.write("config.json",
                 R"({"a": 1)" + std::string(5 * mebi, ' ') + R"(, "b": ")" + std::string(4 * mebi, 's') + "\" }");
    CHECK(read_config_json(folder / "config.json").get<std::string>("b").size() == 4 * mebi);
    folder.write("config.json",
                 R"({"marks": "\"[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[\\", "wide": 18446744073709551615})");
    const Metadata config = read_config_json(folder / "config.json");
    CHECK(config.get<std::string>("marks").size() == 37);
    CHECK(config.get<double>("wide") == 0x1p64);
}

TEST_CASE("No size in a config is trusted before the weights bear it out", "[llm][limits]") {
    const ScratchModel model(GENERATE("tiny-llama", "tiny-gpt2", "tiny-gemma3", "tiny-qwen3-moe"));
    const auto config = nlohmann::json::parse(model.read("config.json"));
    for (const char* key : {"hidden_size", "intermediate_size", "moe_intermediate_size", "head_dim", "num_experts",
                            "num_hidden_layers", "num_attention_heads", "n_embd", "n_layer", "n_positions"}) {
        // A model whose layers are all experts has no use for it.
        if (!config.contains(key) ||
            (config.contains("moe_intermediate_size") && key == std::string("intermediate_size")))
            continue;
        auto changed = config;
        changed[key] = 1 << 30;
        model.write("config.json", changed.dump());
        INFO(key);
        test::check_quick_refusal(model.path().filename().string(), [&] { load(model.path()); });
    }
}

TEST_CASE("No name in an index reaches outside its folder, on any system", "[llm][limits]") {
    const ScratchModel model("tiny-llama");
    for (const std::string& name : std::vector<std::string>{"",
                                                            ".",
                                                            "..",
                                                            "../a",
                                                            "/etc/a",
                                                            R"(..\a)",
                                                            R"(\\host\share\a)",
                                                            "C:a",
                                                            R"(C:\a)",
                                                            "a:stream",
                                                            ".. ",
                                                            "a.",
                                                            "NUL",
                                                            "con.safetensors",
                                                            "Com1 .bin",
                                                            "lpt²",
                                                            {"a\0b", 3},
                                                            std::string(256, 'a')}) {
        INFO(name);
        model.write("model.safetensors.index.json", nlohmann::json{{"weight_map", {{"w", name}}}}.dump());
        CHECK_ERROR(FileError, "names '", load(model.path()));
    }
    for (const char* name : {"model-00001-of-00002.safetensors", "modèle 1.bin", "a..b", "console.bin", "com10"})
        CHECK(programs::is_file_name(name));
}

}  // namespace
}  // namespace quern::llm::tiny

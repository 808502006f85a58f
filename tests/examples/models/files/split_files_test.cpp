// On Windows, a name that passes through a narrow string loses its letters outside ASCII.
#include "models/files/split_files.hpp"

#include "common/os.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/file_bytes.hpp"
#include "tests/support/scratch_folder.hpp"

namespace quern::test {
namespace {

TEST_CASE("Parts and shards are found by names that fit no code page", "[llm]") {
    const ScratchFolder folder;
    const auto write = [&](const std::string& name, const std::string& contents) {
        const std::filesystem::path path = folder.path() / programs::path_of(name);
        std::ofstream(path, std::ios::binary) << contents;
        return path;
    };
    const auto part = [](std::uint32_t number) {
        return Gguf{
            .entries = {Gguf::entry("split.no", Gguf::u32, u32(number)), Gguf::entry("split.count", Gguf::u32, u32(2))},
            .tensors = {{std::to_string(number), {6}, 0, 0}}}
            .bytes();
    };
    write("модель-模型-00001-of-00002.gguf", part(0));
    CHECK(llm::open_gguf(write("модель-模型-00002-of-00002.gguf", part(1))).weights().size() == 2);

    write("模型.safetensors", counted(R"({"w":{"dtype":"F32","shape":[6],"data_offsets":[0,24]}})") + six_floats);
    write("model.safetensors.index.json", R"({"weight_map": {"w": "模型.safetensors"}})");
    CHECK(llm::open_safetensors(folder.path()).contains("w"));
}

}  // namespace
}  // namespace quern::test

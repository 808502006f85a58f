// The limits of weight files and graph files. Each file passes its limit as late as it can, which costs the most.
#include "quern/checkpoint.hpp"
#include "quern/graph_file.hpp"
#include "runtime/src/files/json.hpp"
#include "tests/support/device.hpp"
#include "tests/support/file_bytes.hpp"
#include "tests/support/quick_refusal.hpp"
#include "tests/support/scratch_folder.hpp"

namespace quern::test::file_limits {
namespace {

constexpr std::size_t entries = 1 << 16, mebi = 1 << 20;

struct LargeFile {
    /// Zeros fill it up to `length`.
    void write(const std::string& contents, std::size_t length = 0) const {
        folder.write("file", contents);
        std::filesystem::resize_file(path, std::max(length, contents.size()));
    }
    void check_weights(const std::string& cause, const std::string& contents, std::size_t length = 0) const {
        write(contents, length);
        check_quick_refusal(cause, [&] { WeightFile::open(path); });
    }
    void check_graph(const std::string& cause, const std::string& symbols, const std::string& nodes) const {
        write(graph_of(symbols, nodes));
        const Device& target = device();
        check_quick_refusal(cause, [&] { load_graph(path, target); });
    }
    static std::string graph_of(const std::string& symbols, const std::string& nodes) {
        return graph_file_of(R"({"notes":{},"names":[],"outputs":[],"symbols":[)" + symbols + R"(],"nodes":[)" + nodes +
                             "]}");
    }

    ScratchFolder folder;
    std::filesystem::path path = folder / "file";
};

std::string gguf_with(std::vector<std::string> settings) { return Gguf{.entries = std::move(settings)}.bytes(); }

/// Of that many zeros, or empty strings.
std::string list_setting(const std::string& key, Gguf::Kind kind, std::size_t count) {
    return Gguf::entry(key, Gguf::list,
                       Gguf::list_of(kind, count, std::string(count * (kind == Gguf::u8 ? 1 : 8), '\0')));
}

const std::string empty_tensor = R"("t#":{"dtype":"F32","shape":[0,4096],"data_offsets":[0,0]})";
const std::string input_node = R"({"kind":"input","name":"x#","type":"f32","shape":[4,4]})";
const std::string symbol_entry = R"({"name":"n#","min":1,"max":2})";

TEST_CASE_METHOD(LargeFile, "GGUF past a limit is refused at little cost", "[limits]") {
    check_weights("more than 65536 tensors", Gguf{.tensor_count = entries + 1}.bytes(), 4 * mebi);
    check_weights("more than 65536 settings", Gguf{.entry_count = entries + 1}.bytes(), 4 * mebi);
    check_weights("more than 65535 bytes in a key", gguf_with({Gguf::entry(std::string(65536, 'k'), Gguf::u8, "1")}));
    check_weights("more than 33554432 bytes in a string",
                  gguf_with({Gguf::entry("a", Gguf::string, u64(32 * mebi + 1))}), 40 * mebi);
    check_weights("more than 67108864 bytes in its header", gguf_with({Gguf::entry("a", Gguf::string, u64(64 * mebi))}),
                  65 * mebi);
    check_weights("more than 1048576 items in a list", gguf_with({list_setting("a", Gguf::u8, mebi + 1)}));

    Gguf full{.entries = {}};
    for (const char* key : {"a", "b", "c", "d"}) full.entries.push_back(list_setting(key, Gguf::string, mebi));
    full.tensors.back().name.resize(1025, 'n');
    check_weights("more than 1024 bytes in a name", full.bytes());
    full.entries.push_back(list_setting("e", Gguf::u8, 1));
    check_weights("more than 4194304 items in all its lists", full.bytes());
}

TEST_CASE_METHOD(LargeFile, "safetensors past a limit is refused at little cost", "[limits]") {
    const auto check = [&](const std::string& cause, const std::string& members) {
        check_weights(cause, counted("{" + members + "}"));
    };
    // A few of these make a tree that alone would pass the bound on memory.
    const std::string padding = "\"a#\":[" + numbered("{}", entries) + "]";
    check_weights("more than 16777216 bytes in its header", u64(16 * mebi + 1) + "{", 17 * mebi);
    check("more than 65536 entries in its header", numbered(empty_tensor, entries + 1));
    check("tensor 'z' has more than 6 axes",
          numbered(padding, 31) + R"(,"z":{"dtype":"U8","shape":[1,1,1,1,1,1,0],"data_offsets":[0,0]})");
    check("more than 1024 bytes in a name", '"' + std::string(16 * mebi - 8, 'n') + "\":1");
    check("more than 16 levels of JSON nesting", "\"a\":" + std::string(15 * mebi, '['));
    check("more than 2097152 JSON values", numbered(padding, 32));
}

TEST_CASE_METHOD(LargeFile, "a graph file past a limit is refused at little cost", "[limits]") {
    check_graph("more than 65536 entries in 'nodes'", "", numbered(input_node, entries + 1));
    check_graph("more than 256 symbols", numbered(symbol_entry, 257), numbered(input_node, entries));
    check_graph("more than 16777216 bytes in its description", "", std::string(16 * mebi, ' '));
    check_graph("a tensor of node 65535 has more than 6 axes", "",
                numbered(input_node, entries - 1) + R"(,{"kind":"state","type":"i8","shape":[1,1,1,1,1,1,1]})");
}

TEST_CASE_METHOD(LargeFile, "files at their limits are read", "[limits]") {
    write(counted("{" + numbered(empty_tensor, entries) + "}"));
    CHECK(WeightFile::open(path).weights().size() == entries);
    write(gguf_with({list_setting("a", Gguf::u8, mebi)}));
    CHECK(WeightFile::open(path).metadata().get<std::vector<std::int64_t>>("a").size() == mebi);
    write(graph_of(numbered(symbol_entry, 256), numbered(R"({"kind":"state","type":"f32","shape":[1]})", entries)));
    CHECK(load_graph(path, device()).states.size() == entries);
    CHECK_NOTHROW(detail::check_json(R"({"nodes":[{"attributes":{"a":{"shape":[1,2,3,4,5,6,7]}}}]})", "description"));
}

TEST_CASE_METHOD(LargeFile, "nothing is saved that could not be read again", "[limits]") {
    const std::string long_name(1025, 'n');
    CHECK_ERROR(ArgumentError, "1024 bytes in a name",
                save_checkpoint(path, {{long_name, Tensor(device(), f32, {1})}}));
    Graph graph;
    CHECK_ERROR(GraphError, "1024 bytes in a name", save_graph(path, graph, {}, {.notes = {{long_name, ""}}}));
    for (int i = 0; i < 257; ++i) graph.symbol("n" + std::to_string(i), {.max = 1});
    CHECK_ERROR(GraphError, "more than 256 symbols", save_graph(path, graph, {}));
    CHECK_FALSE(std::filesystem::exists(path));
}

}  // namespace
}  // namespace quern::test::file_limits

// Graph files that are cut off, changed or hostile, and calls of ops that only such a file would make.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "runtime/src/formats/shapes.hpp"
#include "tests/support/described.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/file_bytes.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/scratch_folder.hpp"

namespace quern::test::graph_file_faults {
namespace {

constexpr std::string_view valid_description = R"({"notes":{},"symbols":[{"name":"n","min":1,"max":8}],"nodes":[
{"kind":"input","name":"x","type":"f32","shape":["n",4]},
{"kind":"weight","name":"w","type":"f32","shape":[2,4],"offset":0},
{"kind":"state","type":"i8","shape":[3],"offset":64},
{"kind":"op","op":"mul_mat","inputs":[0,1],"attributes":{},"results":[{"type":"f32","shape":["n",2]}]},
{"kind":"op","op":"cast","inputs":[3],"attributes":{"type":{"text":"f16"}},"results":[{"type":"f16","shape":["n",2]}]}
],"names":[{"value":3,"name":"y"}],"outputs":[4]})";

std::string file_of(std::string_view description, std::uint64_t version = 1) {
    return graph_file_of(description, graph_part(std::string(32, 'w')) + graph_part("abc"), version);
}

struct Loader {
    /// The error's message, or "loaded".
    std::string outcome_of(const std::string& file) const {
        folder.write("graph", file);
        try {
            load_graph(folder / "graph", device());
            return "loaded";
        } catch (const FileError& error) {
            return error.what();
        }
    }

    void check_refused(const std::string& old_text, const std::string& new_text, const std::string& cause) const {
        std::string description(valid_description);
        description.replace(description.find(old_text), old_text.size(), new_text);
        CHECK_THAT(outcome_of(file_of(description)), ContainsSubstring(cause));
    }

    ScratchFolder folder;
};

TEST_CASE_METHOD(Loader, "a graph file that is newer, cut off or something else says so", "[graph_file]") {
    const std::string file = file_of(valid_description);
    REQUIRE(outcome_of(file) == "loaded");
    CHECK_THAT(outcome_of(file_of("new", 2)), ContainsSubstring("of version 2, and this Quern reads up to version 1"));
    CHECK_THAT(outcome_of(""), ContainsSubstring("it is empty"));
    CHECK_THAT(outcome_of("GGUF and so on"), ContainsSubstring("it is a weight file, not a graph file"));
    CHECK_THAT(outcome_of(file + "more"), ContainsSubstring("but the file ends at"));
    CHECK_ERROR(FileError, "it is a graph file, not a weight file", WeightFile::open(folder / "graph"));
    for (std::size_t length = 1; length < file.size(); ++length)
        CHECK_THAT(outcome_of(file.substr(0, length)), ContainsSubstring("graph: it is cut off"));
    for (const std::size_t length_at : {16, 24})
        CHECK_THAT(outcome_of(std::string(file).replace(length_at, 8, 8, '\xff')), ContainsSubstring("or corrupt"));
}

TEST_CASE_METHOD(Loader, "a wrong description is an error that says where", "[graph_file]") {
    check_refused("\"nodes\"", "nodes", "not valid JSON");
    check_refused("\"names\"", "\"gnomes\"", "its description has the unknown key 'gnomes'");
    check_refused("\"min\":1,", "", "symbols[0] lacks the key 'min'");
    check_refused("\"min\":1", "\"min\":9", "needs 0 <= min <= max");
    check_refused("\"max\":8", "\"max\":18446744073709551615", "symbols[0].max must be an integer of 64 bits");
    check_refused("\"mul_mat\"", "\"mul\\u001bmat\"", "nodes[3] uses the unknown op 'mul?mat'");
    check_refused("\"i8\"", "\"i9\"", "nodes[2] has the type 'i9'");
    check_refused("[0,1]", "[0,3]", "nodes[3].inputs[1] is 3, but only 3 values come before it");
    check_refused("[0,1]", "[0]", "mul_mat: it takes 2 inputs, not 1");
    check_refused("\"outputs\":[4]", "\"outputs\":[-1]", "outputs[0] is -1");
    check_refused("[2,4]", "[2,5]", "x is f32[n, 4] but w is f32[2, 5]; their last axes must match");
    check_refused("[2,4]", "[3,4]", "nodes[3].results[0] is f32[n, 2], but mul_mat makes f32[n, 3]");
    check_refused("[2,4]", "[\"n\",4]", "the size n is not known");
    check_refused("[2,4]", "[-2,4]", "has a negative size");
    check_refused("[2,4]", "[4611686018427387904,4]", "has too many values");
    check_refused("[3],", "[1000000000000],", "takes 1000000000004 bytes from offset 64, but the data end at 128");
    check_refused("\"offset\":64", "\"offset\":0", "overlap");
    check_refused("\"offset\":64", "\"offset\":-64", "nodes[2].offset must be zero or a positive multiple of 64");
    check_refused("\"f16\"}", "\"f17\"}", "the attribute 'type' cannot be 'f17'");
    check_refused("{\"text\":\"f16\"}", "{\"integer\":200}", "holds the wrong kind of value");
    check_refused("\"attributes\":{}", R"("attributes":{"weights":{"integer":-1}})",
                  "weights may not be set in a file");
    check_refused("\"mul_mat\"", "\"attention_step\"", "'attention_step' is internal, and has no form in a file");
    check_refused("{},", std::string(1000000, '[') + std::string(1000000, ']') + ",", "levels of JSON nesting");
    check_refused("\"min\":1", R"("min":1,"min":2)", "'symbols' has the key 'min' twice");
}

TEST_CASE_METHOD(Loader, "an op of a later release is refused, and not run without its new attribute", "[graph_file]") {
    check_refused("\"attributes\":{}", R"("attributes":{"alpha":{"real":2}})",
                  "mul_mat has the unknown attribute 'alpha', which may need a newer Quern");
    check_refused(R"("cast","inputs":[3],"attributes":{"type":{"text":"f16"}})",
                  R"("neg","inputs":[3],"attributes":{"number1":{"real":2}})",
                  "neg has the unknown attribute 'number1'");
    check_refused(R"("type":{"text":"f16"})", "", "cast lacks the attribute 'type'");

    Graph g;
    const auto outputs = g.apply("neg", {g.input("x", f32, {4})}, {{{"twice", std::int64_t{1}}}});
    CHECK_ERROR(GraphError, "unknown attribute 'twice'", save_graph(folder / "saved", g, outputs));
}

TEST_CASE_METHOD(Loader, "a changed bit of a graph file is found", "[graph_file]") {
    const std::string file = file_of(valid_description);
    const auto changed_at = [&](std::size_t at) {
        return std::string(file).replace(at, 1, 1, static_cast<char>(file[at] ^ 1));
    };
    for (std::size_t at = 0; at < 32 + valid_description.size() + 4; ++at)
        CHECK(outcome_of(changed_at(at)) != "loaded");
    CHECK_THAT(outcome_of(changed_at(file.find("8}"))), ContainsSubstring("description does not match its checksum"));
    CHECK_THAT(outcome_of(changed_at(file.rfind("abc"))), ContainsSubstring("'state 0' does not match its checksum"));

    // A weight is not read until it is placed.
    folder.write("graph", changed_at(file.find("wwww")));
    const LoadedGraph loaded = load_graph(folder / "graph", device());
    for (int attempt = 0; attempt < 2; ++attempt)
        CHECK_ERROR(FileError, "graph: it is corrupt: tensor 'w' does not match its checksum",
                    compile(loaded.graph, {loaded["y"]}, device()));
}

TEST_CASE_METHOD(Loader, "a formula cannot take much memory or stack", "[graph_file]") {
    const auto check = [&](const std::string& formula, const std::string& cause) {
        check_refused("[\"n\",4]", fmt::format("[\"{}\",4]", formula), cause);
    };
    check("m", "has 'm' where a number or a symbol belongs");
    check("min(n", "lacks a ','");
    check("n)", "goes on after its end");
    check("n / 0", "must be positive");
    check("9223372036854775807 * 2", "does not fit in 64 bits");
    check(std::string(4000, '('), "brackets more than 200 deep");
    std::string product = "n";
    for (int divisor = 2; divisor < 200; ++divisor) product += fmt::format("*(n + {}*n/{})", divisor + 1, divisor);
    check(product, "takes more than 4096 characters");
}

TEST_CASE("ops refuse attributes that their functions would never give", "[graph_file]") {
    Graph g;
    const Size n = g.symbol("n", {.max = 8});
    const Value x = g.input("x", f32, {4});
    const auto roll_by = [&](std::int64_t outside, const Size& shift) {
        return g.apply("roll", {x}, {{{"outside", outside}, {"before", Shape{shift}}, {"after", Shape{0}}}});
    };
    CHECK_ERROR(GraphError, "a shift of 5 is outside axis 0", roll_by(2, 5));
    CHECK_ERROR(GraphError, "'outside' cannot be 3", roll_by(3, 0));
    CHECK_ERROR(GraphError, "'outside' cannot be 258", roll_by(258, 0));
    CHECK_ERROR(GraphError, "'$1' is misplaced", g.apply("map", {x}, {{{"expression", std::string("$1")}}}));

    const Value square = g.input("square", f32, {n - 3, n - 3}), y = neg(square);
    Plan plan = compile(g, {y}, device());
    plan.set(n, 1);
    plan.set(square, std::vector<float>(4));
    CHECK_ERROR(ArgumentError, "has a negative size", plan.run());
}

/// Makes wrong calls from right ones.
class Mutator {
public:
    Mutator(Graph& graph, unsigned seed) : graph_(graph), n_(graph.symbol("n", {.min = 0, .max = 5})), random_(seed) {}

    /// Like a node of `from`, with symbols made 2, and one or two changes. Returns its outputs.
    std::vector<Value> apply(const detail::GraphData& from) {
        const detail::Node& node = from.nodes[below(from.nodes.size())];
        Attributes attributes = node.attributes;
        std::vector<TensorType> types;
        types.reserve(node.inputs.size());
        for (const int input : node.inputs) types.push_back(from.values[input].type);
        for (const detail::Symbol& symbol : from.symbols) {
            detail::substitute(attributes, symbol.id, 2);
            for (TensorType& type : types)
                for (Size& size : type.shape) size = detail::substituted(size, symbol.id, 2);
        }
        // No file can set a product's attributes, or a norm's but for eps.
        const bool has_own = !attributes.entries.empty() && !attributes.entries.contains("gain");
        for (std::size_t changes = 1 + below(2); changes-- > 0;) {
            if (has_own && below(3) != 0)
                std::visit([&](auto& field) { change(field); },
                           std::next(attributes.entries.begin(), below(attributes.entries.size()))->second);
            else
                change(types);
        }
        std::vector<Value> inputs;
        inputs.reserve(types.size());
        for (const TensorType& type : types) inputs.push_back(graph_.input("x", type.type, type.shape));
        return graph_.apply(node.op->name, inputs, attributes);
    }

private:
    std::size_t below(std::size_t end) { return random_() % end; }
    template <class T>
    T one_of(const std::vector<T>& choices) {
        return choices[below(choices.size())];
    }

    void change(std::int64_t& number) {
        using Limits = std::numeric_limits<std::int64_t>;
        number = one_of<std::int64_t>({0, 0, 1, 1, 2, 3, 7, 32, 255, -1, -2, 1 << 28, INT32_MAX, INT32_MIN,
                                       std::int64_t{1} << 40, Limits::max(), Limits::min()});
    }
    void change(double& number) { number = one_of<double>({0, -1, 0.5, 1e30, 1e300, -HUGE_VAL, std::nan("")}); }
    void change(std::string& text) {
        text = one_of<std::string>({"", "i8", "i64", "bf16", "q4_0", "q4_k", "$0", "$9", "#", "$0 $1", "$0 $0 div"});
    }
    void change(Size& size) {
        std::int64_t number = 0;
        change(number);
        size = one_of<Size>({number, number, number, n_, n_ - 2, 2 * n_ + 1, size + 1});
    }
    void change(TensorType& type) {
        if (below(3) == 0)
            type.type = one_of<Type>({f32, f16, bf16, i8, i32, i64, q4_0, q6_k});
        else
            change(type.shape);
    }
    template <class T>
    void change(std::vector<T>& list) {
        const std::size_t kind = below(8);
        if (list.empty() || kind == 0)
            list.push_back(list.empty() ? T{} : list.back());
        else if (kind == 1)
            list.pop_back();
        else
            change(list[below(list.size())]);
    }

    Graph& graph_;
    Size n_;
    std::mt19937 random_;
};

/// Runs the references on zeros, if the values are few and the sizes meet the ops' requirements.
void interpret_if_small(const detail::GraphData& graph, std::int64_t n) {
    const std::vector<detail::Binding> bindings{{graph.symbols[0].id, n}};
    for (const detail::Requirement& requirement : graph.nodes[0].requirements)
        if (detail::evaluate(requirement.size, bindings) > detail::evaluate(requirement.limit, bindings)) return;
    std::map<int, HostArray> inputs;
    for (int index = 0; const detail::ValueData& value : graph.values) {
        const Extents shape = detail::evaluate(value.type.shape, bindings);
        const std::int64_t count = detail::evaluate(value.type.count(), bindings);
        if (count > 4096 || std::ranges::any_of(shape, [](std::int64_t size) { return size > 4096; })) return;
        inputs[index++] = {value.type.type, shape, std::vector<double>(count)};
    }
    detail::interpret(graph, inputs, bindings);
}

void check_mutations(unsigned calls) {
    const std::string path = QUERN_FIXTURES "/version-1.quern";
    const LoadedGraph original = load_graph(path, device());
    const std::vector devices{device().capabilities(), mali_g610(), adreno_x1(), arc_a750()};
    unsigned planned = 0;
    for (unsigned seed = 0; seed < calls; ++seed) {
        INFO("seed " << seed);
        try {
            Graph g;
            const std::vector<Value> outputs = Mutator(g, seed).apply(detail::data_of(original.graph));
            explain(g, outputs, devices[seed % devices.size()]);
            ++planned;
            interpret_if_small(detail::data_of(g), seed % 6);
        } catch (const Error&) {
            continue;
        }
    }
    CHECK(planned > calls / 10);
    CHECK(planned < calls * 9 / 10);
}

TEST_CASE("changed calls are refused or planned, and never crash", "[graph_file]") { check_mutations(2000); }

TEST_CASE("many more changed calls never crash", "[graph_file][.][slow]") { check_mutations(100000); }

}  // namespace
}  // namespace quern::test::graph_file_faults

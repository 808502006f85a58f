// The layers of docs/architecture.md, as rules on what each source file may include and name.
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <regex>
#include <string>
#include <utility>
#include <vector>

#include "tests/support/catch.hpp"

namespace quern::test {
namespace {

namespace fs = std::filesystem;
using Prefixes = std::vector<std::string>;

const fs::path checkout = QUERN_FIXTURES "/../..";

/// Files are named from the checkout's top, and the headers of others as "<fmt/core.h>". Standard ones are always fine.
struct Rule {
    std::string files;
    Prefixes may_include;
    Prefixes except{};
};

Prefixes with_public_headers(Prefixes others) {
    others.insert(others.end(), {"runtime/include/", "ops/include/", "graph/include/"});
    return others;
}

/// The graph layer meets a family only through its policy.
Prefixes for_graphs(Prefixes others) {
    others.insert(others.end(),
                  {"ops/src/core/", "ops/src/codegen/", "ops/src/defs/", "runtime/src/", "<fmt/", "<nlohmann/"});
    return with_public_headers(std::move(others));
}

Prefixes for_programs(Prefixes others) {
    others.insert(others.end(), {"examples/common/", "<fmt/", "<nlohmann/"});
    return with_public_headers(std::move(others));
}

const Prefixes opencl_headers{"<CL/", "runtime/include/quern/opencl.hpp", "runtime/src/device/opencl.hpp",
                              "runtime/src/device/detection.hpp"};

/// The first that matches a file holds for it.
const std::vector<Rule> rules{
    {"kernels/", {"kernels/"}},
    {"runtime/include/quern/opencl.hpp", {"runtime/include/", "<CL/cl.h>"}},
    {"runtime/include/", {"runtime/include/"}, opencl_headers},
    {"runtime/src/base/", {"runtime/", "<fmt/", "<spdlog/", "<zlib.h>"}, opencl_headers},
    {"runtime/src/os/", {"runtime/", "<"}, opencl_headers},
    {"runtime/src/", {"runtime/", "<CL/", "<fmt/", "<nlohmann/"}},
    {"ops/include/", {"ops/include/", "runtime/include/"}, opencl_headers},
    {"ops/src/defs/", {"ops/include/", "ops/src/core/", "ops/src/defs/", "runtime/", "<fmt/"}, opencl_headers},
    {"ops/src/", {"ops/", "runtime/", "kernels/", "<fmt/"}, opencl_headers},
    {"graph/include/", with_public_headers({}), opencl_headers},
    {"graph/src/files/", for_graphs({"graph/src/ir/", "graph/src/files/"}), opencl_headers},
    {"graph/src/training/", for_graphs({"graph/src/ir/", "graph/src/training/"}), opencl_headers},
    {"graph/src/", for_graphs({"graph/src/"}), opencl_headers},
    {"graph/mpi/", {"graph/", "runtime/", "<fmt/", "<mpi.h>"}, opencl_headers},
    {"examples/common/os/", for_programs({"<"})},
    {"examples/common/", for_programs({"<CLI/", "<utf8.h>", "runtime/src/base/edit_distance.hpp"})},
    {"examples/info/", for_programs({"examples/info/", "graph/", "ops/", "runtime/"}), opencl_headers},
    {"examples/models/hub/", for_programs({"examples/models/", "<curl/", "<openssl/"})},
    {"examples/models/text/", for_programs({"examples/models/", "<pcre2.h>", "<unicode/", "<utf8.h>"})},
    {"examples/models/", for_programs({"examples/models/"})},
    {"examples/llm/", for_programs({"examples/llm/", "examples/models/", "<utf8.h>"})},
    {"examples/train/", for_programs({"examples/train/", "<zlib.h>"})},
    {"examples/whisper/audio/", for_programs({"examples/whisper/audio/", "<libav", "<libswresample/"})},
    {"examples/whisper/", for_programs({"examples/whisper/", "examples/models/", "<zlib.h>"})},
    {"examples/", with_public_headers({"<fmt/"})},
    {"benchmarks/", for_programs({"benchmarks/", "examples/", "graph/", "ops/", "runtime/"}), opencl_headers},
};

/// Folders of which none includes one that comes after it. Any folder that is not listed comes last, and those do not
/// include each other. So a new family needs no line here.
const std::map<std::string, std::vector<std::string>> orders{
    {"kernels/", {"formats", "lib", "generic", "sub_group"}},
    {"runtime/src/", {"base", "os", "formats", "device", "memory"}},
    {"ops/src/", {"core", "codegen", "defs"}},
    {"ops/src/families/", {"generic", "sub_group"}},
    {"graph/src/", {"ir", "passes", "plan", "compile", "run", "trials", "entry"}},
    {"graph/src/passes/", {"canonical"}},
    {"examples/models/", {"files", "blocks", "architectures", "decoding"}},
    {"examples/models/text/jinja/", {"values"}},
};

/// The folder just below `top` that holds the file. Empty if there is none.
std::string folder_below(const std::string& top, const std::string& file) {
    const std::size_t end = file.find('/', top.size());
    return file.starts_with(top) && end != std::string::npos ? file.substr(top.size(), end - top.size()) : "";
}

bool points_back(const std::string& file, const std::string& header) {
    return std::ranges::any_of(orders, [&](const auto& entry) {
        const auto& [top, order] = entry;
        const std::string from = folder_below(top, file), to = folder_below(top, header);
        return !from.empty() && !to.empty() && from != to &&
               std::ranges::find(order, from) <= std::ranges::find(order, to);
    });
}

bool starts_with_any(const std::string& name, const Prefixes& prefixes) {
    return std::ranges::any_of(prefixes, [&](const std::string& prefix) { return name.starts_with(prefix); });
}

/// What a line of `file` includes, named as in the rules. Empty for a standard header, and for any other line.
std::string included_by(const std::string& file, const std::string& line) {
    const std::size_t hash = line.find_first_not_of(" \t"), open = line.find_first_of("<\"");
    if (open == std::string::npos || line[hash] != '#' || line.find("include") > open) return {};
    const std::string name = line.substr(open + 1, line.find_first_of(">\"", open + 1) - open - 1);

    std::vector<fs::path> folders{fs::path(file).parent_path(), file.ends_with(".cl") ? "kernels" : "", "examples"};
    for (const std::string& folder : with_public_headers({})) folders.emplace_back(folder);
    for (const fs::path& folder : folders)
        if (is_regular_file(checkout / folder / name)) return (folder / name).lexically_normal().generic_string();
    return name.find_first_of("./") == std::string::npos ? "" : fmt::format("<{}>", name);
}

bool may_hold(const std::string& file, const std::string& line) {
    const std::string header = included_by(file, line);
    if (header.empty()) return true;
    if (points_back(file, header)) return false;
    const auto rule = std::ranges::find_if(rules, [&](const Rule& one) { return file.starts_with(one.files); });
    return rule != rules.end() && starts_with_any(header, rule->may_include) && !starts_with_any(header, rule->except);
}

/// Calls `visit(file, line)` for each line of source below the folder.
void for_each_line(const std::string& folder, const auto& visit) {
    for (const fs::path& path : fs::recursive_directory_iterator(checkout / folder)) {
        if (path.extension() != ".cpp" && path.extension() != ".hpp" && path.extension() != ".cl") continue;
        const std::string file = path.lexically_relative(checkout).generic_string();
        std::ifstream text(path);
        for (std::string line; std::getline(text, line);) visit(file, line);
    }
}

std::string lines_that_name_a_family(const std::string& folder) {
    const std::regex family(R"(family::|nvidia|adreno|\bintel|compute_capability|devicekind::|\bcpu[_/]|generic[_/])",
                            std::regex::icase);
    std::string lines;
    for_each_line(folder, [&](const std::string& file, const std::string& line) {
        if (std::regex_search(line, family)) lines += fmt::format("{}: {}\n", file, line);
    });
    return lines;
}

}  // namespace

TEST_CASE("each file includes only what its layer may use", "[layers]") {
    const std::string folder = GENERATE("kernels", "runtime", "ops", "graph", "examples", "benchmarks");
    int includes = 0;
    for_each_line(folder, [&](const std::string& file, const std::string& line) {
        includes += !included_by(file, line).empty();
        if (!may_hold(file, line)) FAIL_CHECK(file << " may not have " << line);
    });
    CHECK(includes > 20);
}

TEST_CASE("neither the graph layer nor the definition of an op names a family", "[layers]") {
    CHECK(lines_that_name_a_family("graph/src") == "");
    CHECK(lines_that_name_a_family("ops/src/defs") == "");
    CHECK(lines_that_name_a_family("ops/src/codegen") == "");
    CHECK(lines_that_name_a_family("ops/src/families") != "");
}

TEST_CASE("the layers' rules refuse what they are meant to", "[layers]") {
    CHECK(may_hold("graph/src/a.cpp", R"(#include "quern/value.hpp")"));
    CHECK(may_hold("graph/include/quern/a.hpp", "#include <vector>"));

    CHECK_FALSE(may_hold("runtime/src/a.cpp", R"(#include "quern/value.hpp")"));
    CHECK_FALSE(may_hold("ops/src/a.cpp", R"(  #  include "../../graph/src/ir/graph_data.hpp")"));
    CHECK_FALSE(may_hold("ops/src/a.cpp", "#include <unistd.h>"));
    CHECK_FALSE(may_hold("graph/src/a.cpp", R"(#include "runtime/src/device/opencl.hpp")"));
    CHECK_FALSE(may_hold("graph/include/quern/a.hpp", "#include <fmt/core.h>"));
    CHECK_FALSE(may_hold("graph/include/quern/a.hpp", R"(#include "quern/opencl.hpp")"));
    CHECK_FALSE(may_hold("graph/include/quern/a.hpp", R"(#include "graph/src/ir/graph_data.hpp")"));
    CHECK_FALSE(may_hold("examples/llm/a.cpp", "#include <runtime/src/base/fail.hpp>"));
    CHECK_FALSE(may_hold("examples/a.cpp", R"(#include "common/command_line.hpp")"));
    CHECK(may_hold("graph/src/run/a.cpp", R"(#include "graph/src/plan/planner.hpp")"));
    CHECK_FALSE(may_hold("graph/src/ir/a.cpp", R"(#include "graph/src/plan/planner.hpp")"));
    CHECK_FALSE(may_hold("graph/src/plan/a.cpp", R"(#include "ops/src/families/nvidia/family.hpp")"));
    CHECK_FALSE(may_hold("ops/src/families/cpu/a.cpp", R"(#include "ops/src/families/nvidia/family.hpp")"));
    CHECK_FALSE(may_hold("kernels/a.cl", R"(#include "quern/type.hpp")"));
}

}  // namespace quern::test

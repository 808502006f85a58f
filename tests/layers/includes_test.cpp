// The layers of docs/architecture.md, as rules on what each source file may include.
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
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
    {"runtime/src/os/", {"runtime/", "<"}},
    {"runtime/src/", {"runtime/", "<CL/", "<fmt/", "<nlohmann/", "<spdlog/"}},
    {"ops/include/", {"ops/include/", "runtime/include/"}, opencl_headers},
    {"ops/src/", {"ops/", "runtime/", "kernels/", "<fmt/"}, opencl_headers},
    {"graph/include/", with_public_headers({}), opencl_headers},
    {"graph/src/", {"graph/include/", "graph/src/", "ops/", "runtime/", "<fmt/", "<nlohmann/"}, opencl_headers},
    {"graph/mpi/", {"graph/", "runtime/", "<fmt/", "<mpi.h>"}, opencl_headers},
    {"examples/common/os/", for_programs({"<"})},
    {"examples/common/", for_programs({"<CLI/"})},
    {"examples/info/", for_programs({"examples/info/", "graph/", "ops/", "runtime/"}), opencl_headers},
    {"examples/models/", for_programs({"examples/models/", "<curl/", "<pcre2.h>", "<utf8proc.h>"})},
    {"examples/llm/", for_programs({"examples/llm/", "examples/models/"})},
    {"examples/train/", for_programs({"examples/train/", "<zlib.h>"})},
    {"examples/whisper/audio/", for_programs({"examples/whisper/audio/", "<libav", "<libswresample/"})},
    {"examples/whisper/", for_programs({"examples/whisper/", "examples/models/", "<zlib.h>"})},
    {"examples/", with_public_headers({"<fmt/"})},
    {"benchmarks/", for_programs({"benchmarks/", "examples/", "graph/", "ops/", "runtime/"}), opencl_headers},
};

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
    const auto rule = std::ranges::find_if(rules, [&](const Rule& one) { return file.starts_with(one.files); });
    return rule != rules.end() && starts_with_any(header, rule->may_include) && !starts_with_any(header, rule->except);
}

}  // namespace

TEST_CASE("each file includes only what its layer may use", "[layers]") {
    const std::string folder = GENERATE("kernels", "runtime", "ops", "graph", "examples", "benchmarks");
    int includes = 0;
    for (const fs::path& path : fs::recursive_directory_iterator(checkout / folder)) {
        if (path.extension() != ".cpp" && path.extension() != ".hpp" && path.extension() != ".cl") continue;
        const std::string file = path.lexically_relative(checkout).generic_string();
        std::ifstream text(path);
        for (std::string line; std::getline(text, line);) {
            includes += !included_by(file, line).empty();
            if (!may_hold(file, line)) FAIL_CHECK(file << " may not have " << line);
        }
    }
    CHECK(includes > 20);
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
    CHECK_FALSE(may_hold("kernels/a.cl", R"(#include "quern/type.hpp")"));
}

}  // namespace quern::test

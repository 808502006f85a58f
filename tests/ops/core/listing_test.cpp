// The lists of ops that programs and the manual give.
#include <fstream>
#include <sstream>

#include "ops/src/core/traits.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/run_program.hpp"

namespace quern::test {
namespace {

TEST_CASE("docs/ops.md is what the registry says", "[listing]") {
    const Outcome page = run_program("quern-info", {"ops", "--markdown"});
    REQUIRE(page.status == 0);
    {
        INFO("Each op needs an example call, which f32 at least must suit, in examples/info/op_catalogue.cpp");
        CHECK(page.out.find("## Other") == std::string::npos);
        CHECK(page.out.find(" |  | ") == std::string::npos);
        CHECK(page.out.find(":  | ") == std::string::npos);
    }
    std::ostringstream saved;
    saved << std::ifstream(QUERN_FIXTURES "/../../docs/ops.md").rdbuf();
    if (saved.str() != page.out) FAIL("It is out of date. Run: build/bin/quern-info ops --markdown > docs/ops.md");
}

TEST_CASE("every op with a kernel has a benchmark case", "[listing][bench]") {
    const Outcome cases = run_program("quern-bench", {"ops", "--list"});
    REQUIRE(cases.status == 0);
    for (const OpDefinition* op : detail::definitions_of(OpRegistry::standard())) {
        if (op->variants.empty() || op->traits->internal) continue;
        INFO("No case in benchmarks/ ends in " << op->name);
        CHECK(cases.out.find("\n" + op->name + " ") != std::string::npos);
    }
}

}  // namespace
}  // namespace quern::test

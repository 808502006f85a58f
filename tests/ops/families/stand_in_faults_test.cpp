// Products that other runtimes got wrong, on the variants of GPUs that only have stand-ins.
#include "tests/support/catch.hpp"
#include "tests/support/described.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/quick_builds.hpp"

namespace quern::test {
namespace {

void check_known_faults(const Capabilities& described) {
    if (!device().capabilities().platform.starts_with("Intel")) SKIP("needs one of Intel's OpenCL drivers");
    const Capabilities gpu = stand_in_for(described);
    const auto check = [&](Type type, const Extents& shape, const std::vector<std::int64_t>& tokens,
                           const Fill& x = uniform(-2, 2), const Fill& w = {}) {
        INFO(name_of(type) << " " << shape[0] << " x " << shape[1]);
        Case c;
        const Value y = mul_mat(c.input(f32, {c.symbol("tokens", tokens), shape[1]}, x), c.weight(type, shape, w));
        c.check({y}, {.exact = false, .described = &gpu});
    };
    // Ragged tiles.
    check(q6_k, {515, 512}, {1, 8});
    check(q4_0, {513, 512}, {1, 8});
    check(q4_k, {2049, 1024}, {1, 8});
    // One row.
    check(q6_k, {1, 256}, {64}, uniform(0.5, 2), uniform(0.5, 2));
    // A sum and an activation past f16's range.
    check(f16, {1, 128}, {1}, repeating({32}), repeating({32}));
    check(q4_0, {513, 512}, {64}, except(uniform(-2, 2), 17, 1e5));
}

TEST_CASE("Intel's products avoid the known faults", "[.][standin-full][intel]") { check_known_faults(arc_a750()); }

TEST_CASE("Adreno products avoid the known faults", "[.][standin-full][adreno]") {
    const QuickBuilds quick;
    check_known_faults(adreno_x1());
}

}  // namespace
}  // namespace quern::test

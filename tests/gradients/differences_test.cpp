// Every op's gradient, against central differences of the references, and then on the device against the references.
#include "tests/gradients/cases.hpp"
#include "tests/support/catch.hpp"

namespace quern::test {
namespace {

TEST_CASE("gradients agree with central differences", "[gradients]") {
    for (const GradientExample& example : gradient_examples()) {
        INFO(example.name);
        GradientCase x;
        x.differentiate(example.build(x));
        x.check_differences();
    }
}

TEST_CASE("gradients can be planned and fused", "[gradients]") {
    for (const GradientExample& example : gradient_examples()) {
        INFO(example.name);
        GradientCase x;
        x.differentiate(example.build(x));
        x.device_case.check_on_host(x.gradients);
    }
}

TEST_CASE("every gradient runs on the device", "[gradients][.slow]") {
    for (const GradientExample& example : gradient_examples()) {
        DYNAMIC_SECTION(example.name) {
            GradientCase x;
            x.differentiate(example.build(x));
            x.device_case.check(x.gradients, {.exact = false, .rivals = false});
        }
    }
}

}  // namespace
}  // namespace quern::test

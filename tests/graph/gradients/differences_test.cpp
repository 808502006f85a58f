// Every op's gradient, against central differences of the references, and then on the device against the references.
#include "tests/graph/gradients/cases.hpp"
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

TEST_CASE("every op has a gradient and an example of it, or a reason to have none", "[gradients]") {
    const std::set<std::string> without{"arange",          "full",          "argmax",    "argmin",
                                        "random_uniform",  "random_normal", "argsort",   "gated_linear_attention",
                                        "ssm_conv",        "ssm_scan",      "rwkv_wkv6", "rwkv_wkv7",
                                        "gated_delta_net", "sample_logits"};
    // Their gradients are not their slopes. See api_test.cpp.
    std::set<std::string> covered{"stop_gradient", "cast", "quantize", "dequantize"};
    for (const GradientExample& example : gradient_examples()) {
        GradientCase x;
        x.differentiate(example.build(x));
        covered.merge(x.forward_ops());
    }
    for (const OpDefinition* op : detail::definitions_of(OpRegistry::standard())) {
        INFO(op->name);
        if (op->gradient) CHECK(covered.contains(op->name));
        if (!op->traits->internal) CHECK(static_cast<bool>(op->gradient) != without.contains(op->name));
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

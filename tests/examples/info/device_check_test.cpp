// `quern-info check`, and the samples that it runs.
#include "info/check/device_check.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/described.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/run_program.hpp"

namespace quern::test {
namespace {

bool takes_a_sample(const OpDefinition& op, const Variant& variant) {
    Capabilities pascal = hopper();
    pascal.compute_capability = 61;
    for (const info::Sample& sample : info::samples_of(op)) {
        detail::Trial trial(device());
        trial.outputs = sample(trial);
        for (const Capabilities& on :
             {mali_g610(), eight_cores(), pascal, hopper(), adreno_740(), adreno_x1(), iris_xe(), arc_a750()})
            if ((variant.family == on.family || variant.family == Family::generic) &&
                detail::task_run_by(trial.steps({on, {.preferred = variant.full_name()}}), variant) != nullptr)
                return true;
    }
    return false;
}

TEST_CASE("every variant of every op has a sample", "[check]") {
    for (const OpDefinition* op : detail::definitions_of(OpRegistry::standard()))
        for (const Variant& variant : op->variants) {
            INFO(op->name << " " << variant.full_name() << " needs one in examples/info/check/samples.cpp");
            CHECK(takes_a_sample(*op, variant));
        }
}

TEST_CASE("the check reports kernels that are wrong, lazy, stray or broken", "[check]") {
    OpRegistry registry = OpRegistry::standard();
    const auto add = [&](const std::string& name, const std::string& body) {
        registry.add_variant("mul", {Family::generic, "test_" + name, [=](const Call& call, Workspace&) {
                                         Launch launch{
                                             .file = "mul.cl", .function = "times", .groups = call.outputs[0].count()};
                                         launch.source =
                                             "kernel void times(global float* a, global float* b, global float* y) {"
                                             "const int i = get_global_id(0);" +
                                             body + "}";
                                         launch.pass("a", call.inputs[0].address).pass("b", call.inputs[1].address);
                                         return std::vector{launch.pass("y", call.outputs[0].address)};
                                     }});
    };
    add("wrong", "y[i] = a[i] * b[i] * 1.001f;");
    add("lazy", "if (i != 77) y[i] = a[i] * b[i];");
    add("stray", "y[i] = a[i] * b[i]; if (i == 0) y[get_global_size(0)] = 0;");
    add("broken", "y[i] = ;");
    registry.add_variant("mul", {Family::generic, "test_shy", registry["mul"].variants[0].dispatch,
                                 [](const Call&) { return "is shy"; }});

    const Warnings of_the_build;
    std::map<std::string, std::string> found;
    info::check_variants(
        device(), "MUL test_",
        [&](const info::VariantReport& report) {
            found[report.variant] = report.faults.empty() ? report.refusal : report.faults[0];
        },
        registry);
    CHECK(found.size() == 5);
    CHECK_THAT(
        found["generic/test_wrong"],
        ContainsSubstring("mul of f32[5, 1168], f32[5, 1168] -> f32[5, 1168], exact: the relative L2 error is 0.001"));
    CHECK_THAT(found["generic/test_lazy"], ContainsSubstring("value 77 of"));
    CHECK_THAT(found["generic/test_stray"], ContainsSubstring("past the end"));
    CHECK_THAT(found["generic/test_broken"], ContainsSubstring("did not build"));
    CHECK(found["generic/test_shy"] == "is shy");
}

TEST_CASE("quern-info check prints a report", "[check]") {
    const Outcome outcome = run_program("quern-info", {"check", "rope_store generic"});
    CHECK(outcome.status == 0);
    CHECK_THAT(outcome.out, ContainsSubstring(device().capabilities().driver) &&
                                ContainsSubstring("ok      rope_store") &&
                                ContainsSubstring("Variants: 1 right, 0 wrong, 0 unused"));
    const Outcome misspelt = run_program("quern-info", {"check", "rpoe"});
    CHECK(misspelt.status == 2);
    CHECK_THAT(misspelt.err, ContainsSubstring("matches 'rpoe'"));
}

}  // namespace
}  // namespace quern::test

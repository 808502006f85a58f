// Plans for devices that are only described, and fusion against the references.
#include <algorithm>

#include "tests/support/catch.hpp"
#include "tests/support/described.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/llama_layers.hpp"

namespace quern::test {
namespace {

using namespace detail;
using Names = std::vector<std::string>;

Capabilities described(Family family) {
    Capabilities device = family == Family::nvidia ? hopper() : family == Family::cpu ? eight_cores() : Capabilities{};
    device.name = name_of(family);
    device.family = family;
    device.memory_bytes = std::int64_t{80} << 30;
    device.max_allocation_bytes = std::int64_t{20} << 30;
    return device;
}

TEST_CASE("a Llama layer decodes in five launches of its family's kernels", "[planner]") {
    const Family family = GENERATE(Family::cpu, Family::nvidia);
    const Blueprint blueprint = Llama(1).plan_for(described(family));
    INFO(blueprint.explain());
    const StepList& decode = blueprint.lists.at(0);
    REQUIRE(decode.tokens.max == 1);
    Names labels;
    for (const Step& step : decode.steps) {
        const Task& task = decode.tasks[step.task];
        labels.push_back(task.node.label);
        CHECK(step.variant_name(task).starts_with(name_of(family)));
    }
    CHECK(labels == Names{"rms_norm+mul+mul_mat+mul_mat+mul_mat", "rope+rope+set_rows+set_rows+attention",
                          "mul_mat+add", "rms_norm+mul+mul_mat+mul_mat+swiglu", "mul_mat+add"});
}

TEST_CASE("every launch keeps within its device's limits", "[planner]") {
    const Capabilities device = described(GENERATE(Family::generic, Family::cpu, Family::nvidia));
    const Blueprint blueprint = Llama(1).plan_for(device, GENERATE(true, false));
    INFO(blueprint.explain());
    std::int64_t next_tokens = 1;
    for (const StepList& list : blueprint.lists) {
        CHECK(list.tokens.min == next_tokens);
        next_tokens = list.tokens.max + 1;
        for (const Step& step : list.steps) {
            CHECK(step.kind == Step::Kind::kernel);
            CHECK(step.launch.group_size <= device.max_group_size);
            // NVIDIA's kernels may take more shared memory than its driver reports.
            if (device.family != Family::nvidia) CHECK(step.launch.local_bytes <= device.local_bytes);
            CHECK(16 * std::ssize(step.launch.arguments) <= device.max_argument_bytes);
        }
    }
    CHECK(next_tokens == 513);
}

TEST_CASE("layers reuse one another's activations", "[planner]") {
    const Capabilities device = described(Family::generic);
    const MemoryUse three = Llama(3).plan_for(device).memory(), twelve = Llama(12).plan_for(device).memory();
    CHECK(twelve.state == 4 * three.state);
    CHECK(twelve.activations == three.activations);
}

TEST_CASE("a plan explains why a variant declined, and drops what no output needs", "[planner]") {
    Llama llama(1);
    gelu(llama.x);
    const std::string text = llama.plan_for(described(Family::cpu)).explain();
    CHECK_THAT(text, ContainsSubstring("cpu/matvec is for one token") && !ContainsSubstring("gelu"));
}

TEST_CASE("the harness does not count a list of steps that no run reaches", "[planner]") {
    Case c;
    const Value y = mul_mat(c.input(f32, {c.symbol("tokens", {0, 200}), 32}), c.weight(f16, {8, 32}));
    REQUIRE_THAT(explain(c.graph, {y}, device().capabilities()), ContainsSubstring("/matvec  mul_mat"));
    const Coverage ran = c.check({y}, {.exact = false, .rivals = false});
    CHECK(!ran.variants.empty());
    for (const std::string& variant : ran.variants) CHECK_THAT(variant, !ContainsSubstring("matvec"));
}

/// Grows a graph of [tokens, 32] values, most of whose steps some pass may want to fuse.
class RandomGraph {
public:
    RandomGraph(Case& c, unsigned seed) : c_(c), random_(seed) {}

    std::vector<Value> outputs(int steps) {
        for (int i = 0; i < steps; ++i) values_.push_back(next(recent()));
        return {values_.back(), values_[1 + random_() % (values_.size() - 2)]};
    }

private:
    Value any() { return values_[random_() % values_.size()]; }
    Value recent() { return random_() % 4 == 0 ? any() : values_.back(); }
    Value row() { return c_.weight(f32, {32}, uniform(0.5, 1.5)); }
    Value product(const Value& x) { return mul_mat(x, c_.weight(f32, {32, 32})); }

    Value next(const Value& x) {
        // Operands are made in separate statements, so that all compilers draw the same numbers.
        const Value other = any();
        switch (random_() % 13) {
            case 0:
                return x + other;
            case 1:
                return x * silu(other);
            case 2:
                return x + row();
            case 3:
                return row() * x;
            case 4:
                return scale(gelu(x), 0.5F, {.bias = 0.25F});
            case 5:
                return rms_norm(x);
            case 6:
                return layer_norm(x);
            case 7:
                return product(x);
            case 8: {
                const Value gate = product(x);
                return geglu(gate, product(x));
            }
            case 9: {
                values_.push_back(product(x));
                return product(x);
            }
            case 10:
                return reshape(transpose(reshape(x, {tokens_, 4, 8})), {tokens_, 32});
            case 11:
                return x + scale(slice(state_, 0, 0, tokens_), 0.5F);
            default:
                state_ = set_rows(state_, ids_, x);
                return get_rows(state_, ids_);
        }
    }

    Case& c_;
    std::mt19937 random_;
    Size tokens_ = c_.symbol("tokens", {3, 1, 5});
    Value ids_ = c_.input(i32, {tokens_}, counting(1));
    Value state_ = c_.state(f32, {6, 32});
    std::vector<Value> values_{c_.input(f32, {tokens_, 32})};
};

TEST_CASE("passes and memory plans keep the meaning of random graphs", "[fusion]") {
    std::set<std::string> labels;
    for (unsigned seed = 1; seed <= 200; ++seed) {
        CAPTURE(seed);
        Case c(seed);
        const auto outputs = RandomGraph(c, seed).outputs(12);
        labels.merge(c.check_on_host(outputs).labels);
        c.fuse = false;
        for (const std::string& label : c.check_on_host(outputs).labels) CHECK(label.find('+') == std::string::npos);
    }
    CHECK(std::ranges::count_if(labels, [](const std::string& label) { return label.find('+') != std::string::npos; }) >
          50);
}

TEST_CASE("fused and unfused kernels agree on random graphs", "[fusion]") {
    for (unsigned seed = 1; seed <= (is_gpu() ? 6U : 2U); ++seed) {
        CAPTURE(seed);
        Case c(seed);
        const auto outputs = RandomGraph(c, seed).outputs(8);
        c.check(outputs);
        c.fuse = false;
        c.check(outputs);
    }
}

}  // namespace
}  // namespace quern::test

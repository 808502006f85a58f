#include <array>
#include <cmath>

#include "tests/support/catch.hpp"
#include "tests/support/compare.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/scratch_folder.hpp"

namespace quern::test {
namespace {

struct TrainingCase {
    std::string name;
    Optimizer::Rule rule;
    float first_rate;
    OptimizerOptions options{};
};

/// As in make_optimizers.py.
std::vector<TrainingCase> training_cases() {
    return {{"SGD", Sgd{}, 0.2F},
            {"momentum", Sgd{.momentum = 0.9, .weight_decay = 0.01}, 0.1F},
            {"Nesterov", Sgd{.momentum = 0.8, .nesterov = true}, 0.1F, {.max_gradient_norm = 1}},
            {"AdamW", AdamW{}, 0.02F},
            {"AdamW of three batches", AdamW{0.8, 0.95, 1e-3, 0.3}, 0.02F, {0.5, 3}}};
}

std::map<std::string, std::vector<std::byte>> bits_of(const NamedTensors& tensors) {
    std::map<std::string, std::vector<std::byte>> bits;
    for (const auto& [name, tensor] : tensors) bits[name] = tensor.read<std::byte>();
    return bits;
}

/// The net of make_optimizers.py, ready to train.
struct FixtureNet {
    explicit FixtureNet(TrainingCase training) : training(std::move(training)) {}

    std::vector<float> saved(const std::string& name) const { return decode(f32, file[name].bytes()); }

    NamedTensors first_parameters() const {
        NamedTensors tensors;
        for (const char* name : {"filters", "bias", "matrix"})
            tensors.emplace(name, Tensor(device(), f32, file[name].shape())).first->second.write(saved(name));
        return tensors;
    }

    Value make_loss() {
        const auto p = [&](const char* name) { return g.state(parameters.at(name)); };
        const Value x = conv_2d(images, p("filters"), {.padding = 1, .bias = p("bias")});
        return cross_entropy(mul_mat(reshape(relu(pool_2d(x, Pooling::max, 2)), {4, 36}), p("matrix")), labels);
    }

    void set_next_batch() {
        const std::int64_t batch = optimizer.batches(), step = batch / training.options.batches_per_step;
        for (const auto& [name, input] : {std::pair{"images", images}, {"labels", labels}}) {
            const auto all = file[name].bytes();
            plan.set(input, std::span(all).subspan(batch % 7 * all.size() / 7, all.size() / 7));
        }
        plan.set(rate, std::array{training.first_rate * (1 - static_cast<float>(step) / 25)});
    }

    void train(int batches) {
        for (int i = 0; i < batches; ++i) set_next_batch(), plan.run();
    }

    TrainingCase training;
    WeightFile file = WeightFile::open(QUERN_FIXTURES "/ops/optimizers.safetensors");
    NamedTensors parameters = first_parameters();
    Optimizer optimizer{parameters, training.rule, training.options};
    Graph g;
    Value images = g.input("images", f32, {4, 1, 6, 6}), labels = g.input("labels", i32, {4});
    Value rate = g.input("rate", f32, {}), loss = make_loss(), norm = optimizer.minimize(g, loss, rate);
    Plan plan = compile(g, {loss, norm}, device());
};

TEST_CASE("twenty steps of SGD and AdamW follow PyTorch's", "[training]") {
    for (const TrainingCase& training : training_cases()) {
        INFO(training.name);
        FixtureNet net(training);
        std::vector<float> losses, norms;
        for (int step = 0; step < 20; ++step) {
            for (int batch = 0; batch < training.options.batches_per_step; ++batch) {
                net.train(1);
                losses.push_back(net.plan.read<float>(net.loss)[0]);
            }
            norms.push_back(net.plan.read<float>(net.norm)[0]);
        }
        CHECK(difference(losses, net.saved(training.name + ": losses"), 5e-6) == "");
        CHECK(difference(norms, net.saved(training.name + ": norms"), 5e-6) == "");
        for (const auto& [name, tensor] : net.parameters)
            CHECK(difference(tensor.read<float>(), net.saved(training.name + ": " + name), 5e-6) == "");
    }
}

TEST_CASE("a resumed run gives the same bits as an unbroken one", "[training]") {
    const ScratchFolder folder;
    for (const TrainingCase& training : training_cases()) {
        INFO(training.name);
        FixtureNet unbroken(training), resumed(training);
        // This is in the middle of a step of three batches.
        unbroken.train(7);
        save_checkpoint(folder / "saved", unbroken.optimizer.state());
        unbroken.train(8);
        load_checkpoint(folder / "saved", resumed.optimizer.state());
        resumed.train(8);
        CHECK(resumed.optimizer.batches() == 15);
        CHECK(bits_of(resumed.optimizer.state()) == bits_of(unbroken.optimizer.state()));
    }
}

// The files must never be made again. They were saved after seven batches.
TEST_CASE("checkpoints of version 1 still resume to PyTorch's result", "[training][checkpoint]") {
    for (const auto& [index, name] : {std::pair{1, "sgd"}, {4, "adamw"}}) {
        FixtureNet net(training_cases()[index]);
        INFO(net.training.name);
        const auto notes = load_checkpoint(std::string(QUERN_FIXTURES "/checkpoint-1/") + name + ".safetensors",
                                           net.optimizer.state());
        CHECK(notes == Notes{{"epoch", "1"}});
        net.train(20 * static_cast<int>(net.training.options.batches_per_step) - 7);
        for (const auto& [parameter, tensor] : net.parameters)
            CHECK(difference(tensor.read<float>(), net.saved(net.training.name + ": " + parameter), 5e-6) == "");
    }
}

TEST_CASE("a bad batch changes nothing, and training can go on", "[training]") {
    // The first would only be summed, and the second would end a step.
    const int good_batches = GENERATE(4, 5);
    FixtureNet net(training_cases().back()), undisturbed(training_cases().back());
    net.train(good_batches);
    const auto before = bits_of(net.optimizer.state());
    const auto run_with = [&](const Value& input, HostData values) {
        net.set_next_batch();
        net.plan.set(input, values);
        net.plan.run();
    };
    CHECK_ERROR(NumericError, "the loss is not finite in batch " + std::to_string(good_batches + 1),
                run_with(net.images, std::vector<float>(144, NAN)));
    CHECK_ERROR(NumericError, "the learning rate is not finite", run_with(net.rate, std::array{INFINITY}));
    CHECK_ERROR(ArgumentError, "the class 3 is outside", run_with(net.labels, std::array{0, 1, 3, 2}));
    CHECK(bits_of(net.optimizer.state()) == before);

    net.train(3);
    undisturbed.train(good_batches + 3);
    CHECK(bits_of(net.optimizer.state()) == bits_of(undisturbed.optimizer.state()));
}

TEST_CASE("a finite loss with an infinite gradient is refused", "[training]") {
    const Tensor zero(device(), f32, {});
    Graph g;
    Optimizer({{"x", zero}}, Sgd{}).minimize(g, sqrt(g.state(zero)), g.constant({1}));
    CHECK_ERROR(NumericError, "the gradient is not finite in batch 1", compile(g, {}, device()).run());
    CHECK(zero.read<float>() == std::vector<float>{0});
}

TEST_CASE("the gradient's norm covers more tensors than one launch takes", "[training]") {
    Case c;
    std::vector inputs{c.state(i64, {}, repeating({4})), c.input(f32, {}), c.input(f32, {})};
    for (int i = 0; i < 64; ++i) inputs.push_back(c.input(f32, {i == 40 ? 70001 : 3 * i}));
    const auto admitted = c.graph.apply("admit_batch", inputs);
    c.check({admitted[1], admitted[2]}, and_small_gpu);
}

TEST_CASE("many parameters are updated by one persistent kernel, or not at all", "[.][slow][training]") {
    constexpr int count = 32;
    NamedTensors parameters;
    Graph g;
    const Value slopes = g.input("slopes", f32, {count * 16});
    std::vector<Value> parts;
    parts.reserve(count);
    for (int i = 0; i < count; ++i)
        parts.push_back(g.state(parameters.emplace(std::to_string(i), Tensor(device(), f32, {16})).first->second));
    Optimizer(parameters, Sgd{.momentum = 0.5}).minimize(g, sum(concat(parts, 0) * slopes), g.constant({0.25}));
    Plan plan = compile(g, {}, device());
    if (const Family family = device().capabilities().family; family == Family::cpu || family == Family::nvidia)
        CHECK_THAT(plan.explain(), ContainsSubstring("persistent"));

    const auto run_with = [&](float value) { plan.set(slopes, std::vector(count * 16, value)), plan.run(); };
    run_with(2);
    CHECK_ERROR(NumericError, "the loss is not finite in batch 2", run_with(NAN));
    run_with(4);
    for (const auto& [name, tensor] : parameters) CHECK(tensor.read<float>() == std::vector<float>(16, -1.75F));
}

TEST_CASE("optimisers name what does not suit them", "[training]") {
    const Tensor w(device(), f32, {3});
    const NamedTensors one{{"w", w}};
    CHECK_ERROR(ArgumentError, "there are no parameters", Optimizer({}, Sgd{}));
    CHECK_ERROR(ArgumentError, "'h' is f16[3], but must be f32", Optimizer({{"h", Tensor(device(), f16, {3})}}, Sgd{}));
    CHECK_ERROR(ArgumentError, "'a' and 'b' are the same tensor", Optimizer({{"a", w}, {"b", w}}, Sgd{}));
    CHECK_ERROR(ArgumentError, "cannot start with 'optimizer.'", Optimizer({{"optimizer.batches", w}}, Sgd{}));
    CHECK_ERROR(ArgumentError, "momentum is 1, but must be", Optimizer(one, Sgd{.momentum = 1}));
    CHECK_ERROR(ArgumentError, "beta2 is nan", Optimizer(one, AdamW{.beta2 = NAN}));
    CHECK_ERROR(ArgumentError, "eps is 0", Optimizer(one, AdamW{.eps = 0}));
    CHECK_ERROR(ArgumentError, "max_gradient_norm is 0", Optimizer(one, AdamW{}, {.max_gradient_norm = 0}));
    CHECK_ERROR(ArgumentError, "batches_per_step is 0", Optimizer(one, AdamW{}, {.batches_per_step = 0}));
    Graph g;
    CHECK_ERROR(GraphError, "the learning rate is f32[2], but must be one f32 value",
                Optimizer(one, Sgd{}).minimize(g, sum(g.state(w)), g.constant({1, 2})));
    const Value unrelated = sum(g.input("w", f32, {3}));
    CHECK_ERROR(GraphError, "Optimizer: the loss depends on none of the parameters",
                Optimizer(one, Sgd{}).minimize(g, unrelated, g.constant({1})));
    CHECK_ERROR(GraphError, "Lbfgs: the loss depends on none of the parameters", Lbfgs(g, unrelated, one));
}

}  // namespace
}  // namespace quern::test

// Seeded graphs, placed at random, against the host references.
#include <numeric>

#include "graph/src/ir/interpreter.hpp"
#include "tests/graph/distributed/staged.hpp"
#include "tests/support/compare.hpp"

namespace quern::test {
namespace {

class RandomGraph {
public:
    RandomGraph(unsigned seed, const std::vector<Device>& devices) : random_(seed), devices_(devices) {
        for (int i = 0; i < 3; ++i)
            weights_.push_back(graph_.weight(Weight("w", f32, {width, width}, uniform_floats(width * width, random_))));
        weights_.push_back(transpose(weights_[0]));
        for (int i = 0; i < 2; ++i) add_state();
        for (int i = 0; i < 24; ++i) add_op();
        outputs_ = {pool_.back(), any(pool_), any(pool_), any(states_).version, any(weights_), x_};
    }

    void check(CompileOptions options, bool placed) {
        options.precision = Precision::exact;
        if (placed) options.placements = placements_;
        Plan plan = compile(graph_, outputs_, devices_, options);
        INFO(plan.explain());
        for (const std::int64_t rows : {std::int64_t{3}, most_rows}) {
            const std::vector<HostArray> expected = prepare(plan, rows);
            plan.run();
            for (const Value& output : outputs_) expect(plan.read<float>(output), expected[output.index()]);
            for (const auto& [tensor, version] : states_) expect(tensor.read<float>(), expected[version.index()]);
        }
    }

private:
    static constexpr std::int64_t width = 32, most_rows = 6;
    struct State {
        Tensor tensor;
        Value version;
    };

    template <class T>
    T& any(std::vector<T>& choices) {
        return choices[random_() % choices.size()];
    }
    void place(const Value& value) { placements_.push_back({value, static_cast<int>(random_() % devices_.size())}); }

    /// One in two holds values already, and so cannot move.
    void add_state() {
        Tensor tensor(devices_[random_() % devices_.size()], f32, {most_rows, width});
        const Value state = states_.emplace_back(State{tensor, graph_.state(tensor)}).version;
        random_() % 2 == 0 ? tensor.write(uniform_floats(tensor.count(), random_)) : place(state);
    }

    void add_op() {
        const Value a = random_() % 2 == 0 ? pool_.back() : any(pool_), b = any(pool_);
        State& state = any(states_);
        switch (random_() % 7) {
            case 0:
                state.version = set_rows(state.version, ids_, a);
                return;
            case 1:
                return pool_.push_back(get_rows(state.version, ids_));
            case 2:
                pool_.push_back(a + b);
                break;
            case 3:
                pool_.push_back(host_call(a));
                break;
            case 4: {
                const Value view = slice(a, 1, width / 2, width);
                place(view);
                pool_.push_back(concat({view, slice(b, 1, 0, width / 2)}, 1));
                break;
            }
            default:
                pool_.push_back(mul_mat(a, any(weights_)));
        }
        if (random_() % 4 != 0) place(pool_.back());
    }

    std::vector<HostArray> prepare(Plan& plan, std::int64_t rows) {
        const std::vector<float> x = uniform_floats(rows * width, random_);
        std::vector<std::int32_t> ids(most_rows);
        std::iota(ids.begin(), ids.end(), 0);
        std::ranges::shuffle(ids, random_);
        ids.resize(rows);
        plan.set(x_, x);
        plan.set(ids_, ids);
        return detail::interpret(detail::data_of(graph_),
                                 {{x_.index(), {f32, {rows, width}, {x.begin(), x.end()}}},
                                  {ids_.index(), {i32, {rows}, {ids.begin(), ids.end()}}}},
                                 std::array{detail::Binding{detail::symbols_in(rows_)[0].id, rows}});
    }

    static void expect(const std::vector<float>& actual, const HostArray& expected) {
        CHECK(difference(std::vector<double>(actual.begin(), actual.end()), expected.values, 1e-4) == "");
    }

    std::mt19937 random_;
    const std::vector<Device>& devices_;
    Graph graph_{with_host_call([](double x) { return 0.5 - x; })};
    Size rows_ = graph_.symbol("rows", {.min = 2, .max = most_rows});
    Value x_ = graph_.input("x", f32, {rows_, width}), ids_ = graph_.input("ids", i32, {rows_});
    std::vector<Value> pool_{x_}, weights_, outputs_;
    std::vector<State> states_;
    std::vector<Placement> placements_;
};

void check_random_graphs(unsigned seeds, const CompileOptions& options) {
    for (const DeviceList& list : device_lists())
        for (unsigned seed = 0; seed < seeds; ++seed) {
            INFO(list.name << ", seed " << seed);
            RandomGraph(seed, list.devices).check(options, seed % 4 != 3);
        }
}

TEST_CASE("random graphs under random placements equal the reference", "[stages]") {
    check_random_graphs(24, {.fuse = false});
}

TEST_CASE("fused random graphs under random placements equal the reference", "[stages][.slow]") {
    check_random_graphs(200, {});
}

}  // namespace
}  // namespace quern::test

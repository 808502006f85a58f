// Plans on a cluster whose ranks are threads. Those on MPI are in llm/scaling_test.cpp.
#include "graph/src/distributed/message.hpp"
#include "tests/graph/distributed/staged.hpp"
#include "tests/support/thread_job.hpp"

namespace quern::test {
namespace {

TEST_CASE("another rank's outputs and errors reach rank 0", "[stages]") {
    ThreadJob job([](const Device& device, const auto& cluster) {
        const RunningTotal own(device);
        serve(own.graph, {own.row, own.sum}, device, *cluster);
    });
    const RunningTotal model(job.device());
    Plan plan = job.compile(model.graph, {model.row, model.sum}, {.placements = {{model.row, 2}, {model.sum, 1}}});
    CHECK_THAT(plan.explain(), ContainsSubstring("On rank 2"));

    std::vector<float> sums;
    plan.run_series(
        3, [&](std::int64_t run) { plan.set(model.index, RunningTotal::of(run)); },
        [&](std::int64_t) { sums.push_back(plan.read<float>(model.sum)[0]); });
    CHECK(sums == std::vector<float>{10, 30, 60});
    plan.set(model.index, RunningTotal::of(4));
    CHECK_ERROR(ArgumentError, "rank 2: get_rows: the index 4 is outside", plan.run());
    CHECK(result_for(plan, model.index, RunningTotal::of(3), model.row)[0] == 40);
    CHECK(plan.read<float>(model.sum)[0] == 100);
}

TEST_CASE("a message keeps every byte, and one that is cut off is refused", "[stages]") {
    using detail::Message;
    // A name in an error need not be UTF-8.
    Message sent = detail::failure_reply(FileError("caf\xE9"));
    sent.values = {{3, std::make_shared<std::vector<std::byte>>()},
                   {7, std::make_shared<std::vector<std::byte>>(300, std::byte{0xFF})}};
    const std::vector<std::byte> bytes = sent.to_bytes();
    const Message received = Message::from_bytes(bytes);
    for (const int value : {3, 7}) CHECK(*received.values.at(value) == *sent.values.at(value));
    CHECK_ERROR(FileError, "rank 2: caf\xE9", throw_if_failure(received, 2));

    CHECK_ERROR(DeviceError, "same version", received.field<int>("reason"));
    CHECK_ERROR(DeviceError, "same version", Message::from_bytes(std::vector<std::byte>(16)));
    for (std::size_t size = 0; size < bytes.size(); ++size)
        CHECK_ERROR(DeviceError, "same version", Message::from_bytes(std::span(bytes).first(size)));
}

/// Six vectors of 4 KiB, each with its own count of the bytes that are read.
struct SixWeights {
    std::array<std::atomic<std::int64_t>, 6> read{};

    Value add_to(Graph& g) {
        Value x = g.input("x", f32, {256, 4});
        for (auto& bytes : read) x = x + g.weight(counted_weight({256, 4}, bytes));
        return x;
    }
    /// An x for each that was read beyond the three rows that ranks compare.
    std::string loaded() const {
        std::string marks;
        for (const auto& bytes : read) marks += bytes > 3 * 16 ? 'x' : '-';
        return marks;
    }
};

TEST_CASE("each rank loads only its own weights, and rank 0 the last", "[stages]") {
    std::array<SixWeights, 3> ranks;
    {
        ThreadJob job([&](const Device& device, const auto& cluster) {
            Graph g;
            serve(g, {ranks[cluster->rank()].add_to(g)}, device, *cluster, {.fuse = false});
        });
        Graph g;
        const Plan plan = job.compile(g, {ranks[0].add_to(g)}, {.fuse = false, .shares = {1, 1, 1}});
        CHECK(plan.memory().weights == 6 * 4096);
    }
    CHECK(ranks[1].loaded() == "xx----");
    CHECK(ranks[2].loaded() == "--xx--");
    CHECK(ranks[0].loaded() == "----xx");
}

TEST_CASE("ranks that differ are refused, and the others are let go", "[stages][mistakes]") {
    const auto build = [](Graph& g, float weight, float factor) {
        return scale(g.input("x", f32, {1}) + g.weight(Weight("w", f32, {1}, std::vector{weight})), factor);
    };
    const auto with_last_rank = [&](float weight, float factor, Precision precision) {
        ThreadJob job([&](const Device& device, const auto& cluster) {
            Graph g;
            if (cluster->rank() == 1) return serve(g, {build(g, 1, 2)}, device, *cluster);
            serve(g, {build(g, weight, factor)}, device, *cluster, {.precision = precision});
        });
        Graph g;
        job.compile(g, {build(g, 1, 2)});
    };
    CHECK_ERROR(GraphError, "rank 2 holds another graph", with_last_rank(1, 3, Precision::fast));
    CHECK_ERROR(GraphError, "rank 2 holds another graph", with_last_rank(1, 2, Precision::exact));
    CHECK_ERROR(GraphError, "rank 2 holds other weights", with_last_rank(5, 2, Precision::fast));
}

TEST_CASE("ranks whose quantized weights differ are refused", "[stages][mistakes]") {
    const std::string origin = GENERATE("stored", "floats", "converted");
    const int changed_row = GENERATE(0, 7);
    CAPTURE(origin, changed_row);
    const auto build = [&](Graph& g, float value) {
        std::vector<float> values(8 * 32, 1);
        values[changed_row * 32 + 5] = value;
        const Weight w = origin == "stored"   ? Weight("w", q8_0, {8, 32}, encode(q8_0, values))
                         : origin == "floats" ? Weight("w", q8_0, {8, 32}, values)
                                              : Weight("w", f32, {8, 32}, values).converted(q8_0);
        return mul_mat(g.input("x", f32, {1, 32}), g.weight(w));
    };
    const auto with_last_rank = [&](float value) {
        ThreadJob job([&](const Device& device, const auto& cluster) {
            Graph g;
            serve(g, {build(g, cluster->rank() == 1 ? 1 : value)}, device, *cluster);
        });
        Graph g;
        job.compile(g, {build(g, 1)});
    };
    CHECK_ERROR(GraphError, "rank 2 holds other weights", with_last_rank(0.5));
    CHECK_NOTHROW(with_last_rank(1));
}

}  // namespace
}  // namespace quern::test

// Plans that share a device and weights, each on a thread of its own. scripts/test.sh --full also runs this file under
// ThreadSanitizer. Catch2's checks are for one thread, so the others only return what they found.
#include <algorithm>
#include <atomic>
#include <cmath>
#include <future>
#include <latch>

#include "tests/support/catch.hpp"
#include "tests/support/device.hpp"

namespace quern::test::threads {
namespace {

using Floats = std::vector<float>;
constexpr std::int64_t side = 64;
constexpr int workers = 4, rounds = 24;

Floats wave(std::int64_t count, int phase) {
    Floats values(count);
    for (float& value : values) value = std::sin(static_cast<float>(phase++));
    return values;
}

/// A layer that keeps its results in a state.
struct Worker {
    Worker(const Device& device, const Weight& matrix, const Weight& bias)
        : history(device, f32, {rounds, side}),
          y(mul_mat(x, graph.weight(matrix)) + graph.weight(bias)),
          written(set_rows(graph.state(history), row, y)),
          plan(compile(graph, {y}, device)) {}

    /// Its outputs, and then its state.
    Floats work(int number) {
        Floats results;
        for (int round = 0; round < rounds; ++round) {
            plan.set(x, wave(side, number * rounds + round));
            plan.set(row, std::vector<std::int32_t>{round});
            // A cancelled run may or may not write the row that the next one writes too.
            if (round % 3 == 0) plan.start().cancel();
            round % 2 == 0 ? plan.run() : plan.start().wait();
            std::ranges::copy(plan.read<float>(y), std::back_inserter(results));
        }
        std::ranges::copy(history.read<float>(), std::back_inserter(results));
        return results;
    }

    Graph graph;
    Tensor history;
    Value x = graph.input("x", f32, {1, side}), row = graph.input("row", i32, {1});
    Value y, written;
    Plan plan;
};

TEST_CASE("plans on several threads share one placement of their weights", "[plan][threads]") {
    const Weight source("source", q8_0, {side, side}, wave(side * side, 0)), bias("bias", f32, {side}, wave(side, 1));
    std::atomic<std::int64_t> bytes_read = 0;
    const Weight matrix =
        Weight::from_rows("w", q8_0, source.shape(), [&](std::int64_t row, std::span<std::byte> bytes) {
            bytes_read += std::ssize(bytes);
            source.read_rows(row, bytes);
        });
    // A new Device, so that the threads also meet as they open it and compile.
    const Device shared = Device::find(device().name(), {.cache_directory = ""});

    std::latch all_compiled(workers);
    const auto work = [&](int number) {
        std::optional<Worker> worker;
        try {
            worker.emplace(shared, matrix, bias);
        } catch (...) {
            all_compiled.count_down();
            throw;
        }
        all_compiled.arrive_and_wait();
        // Plans come and go while the others run.
        if (number % 2 != 0) Worker(shared, matrix, bias).work(number);
        return worker->work(number);
    };
    std::vector<std::future<Floats>> running;
    running.reserve(workers);
    for (int number = 0; number < workers; ++number) running.push_back(std::async(std::launch::async, work, number));
    std::vector<Floats> results;
    results.reserve(workers);
    for (auto& each : running) results.push_back(each.get());

    CHECK(bytes_read == bytes_of(q8_0, side * side));
    for (int number = 0; number < workers; ++number)
        CHECK(results[number] == Worker(shared, source, bias).work(number));
}

}  // namespace
}  // namespace quern::test::threads

// Plans in command buffers, which of the usual drivers only Intel's CPU runtime has.
#include "runtime/src/device/command_buffer.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/driver.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/harness.hpp"

namespace quern::test {
namespace {

bool device_replays() {
    return device().capabilities().mutable_command_buffers &&
           detail::CommandBuffer::is_available(detail::Context::of(device()).queue());
}

TEST_CASE("a replayed plan follows its sizes, offsets and bindings", "[.][standin][replay]") {
    if (!device_replays()) SKIP("needs command buffers with mutable arguments");
    Graph g;
    const Size n = g.symbol("n", {0, 100000}), skip = g.symbol("skip", {0, 4});
    const Value x = g.input("x", f32, {n}), ramp = g.input("ramp", f32, {5});
    const Value y = (x + x) * slice(ramp, 0, skip, skip + 1) + x, z = ramp * ramp;
    Plan plan = compile(g, {y, z}, device(), {.fuse = false});
    plan.set(ramp, std::vector<float>{0, 1, 2, 3, 4});

    int recordings = 0;
    set_log_level(LogLevel::debug);
    set_log_handler(
        [&](LogLevel, std::string_view text) { recordings += text.starts_with("recorded 4 steps") ? 1 : 0; });
    const Driver driver;
    const auto check_run = [&](std::int64_t count, int factor) {
        CAPTURE(count, factor);
        plan.set(x, std::vector<float>(count, 1));
        plan.set(skip, factor);
        plan.run();
        CHECK((plan.read<float>(y) == std::vector<float>(count, 2 * factor + 1)));
    };
    for (const auto& [count, factor] : {std::pair{3, 1}, {3, 1}, {100000, 2}, {100000, 4}, {1, 0}, {20001, 3}})
        check_run(count, factor);
    CHECK(recordings == 1);
    CHECK(driver.launch.calls() == 0);

    // Steps with no groups, a profile and a run that may be cancelled all launch one by one, between replays.
    check_run(0, 2);
    CHECK(driver.launch.calls() == 1);
    check_run(7, 2);
    plan.start_profiling();
    check_run(9, 1);
    CHECK(plan.stop_profiling().records.size() == 4);
    plan.start().wait();
    check_run(9, 1);
    CHECK(driver.launch.calls() == 9);
    CHECK(recordings == 1);

    const Tensor squares(device(), f32, {5});
    plan.bind(z, squares);
    check_run(5, 3);
    CHECK(squares.read<float>() == std::vector<float>{0, 1, 4, 9, 16});
    CHECK(recordings == 2);
    set_log_handler({});
    set_log_level(LogLevel::warning);
}

TEST_CASE("recordings take turns with copies, and report faults", "[.][standin][replay]") {
    if (!device_replays()) SKIP("needs command buffers with mutable arguments");
    Graph g;
    const Value id = g.input("id", i32, {1}), table = g.input("table", f32, {2, 1}), row = get_rows(table, id);
    // A write to what is not state works on a copy, which the driver makes.
    const Value written = set_rows(table, id, row + row), y = written * written;
    Plan plan = compile(g, {y}, device());
    CHECK_THAT(plan.explain(), ContainsSubstring("2  driver/copy"));
    plan.set(table, std::vector<float>{3, 5});
    const Driver driver;
    const auto run = [&](std::int32_t index) { return result_for(plan, id, std::vector{index}, y); };
    CHECK(run(0) == std::vector<float>{36, 25});
    CHECK_ERROR(ArgumentError, "the index 2 is outside", run(2));
    CHECK(run(1) == std::vector<float>{9, 100});
    CHECK(driver.launch.calls() == 0);
}

}  // namespace
}  // namespace quern::test

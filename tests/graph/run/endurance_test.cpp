#include <fmt/core.h>

#include <random>

#include "tests/examples/models/tiny_models.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/device.hpp"
#include "tests/support/driver.hpp"
#include "tests/support/memory_in_use.hpp"

namespace quern::test {
namespace {

TEST_CASE("100,000 runs of a model with changing sizes keep memory flat", "[.slow][faults][lifetime]") {
    using namespace llm;
    const tiny::Expected expected("tiny-llama");
    const std::int64_t length = std::ssize(expected.tokens);
    Session session = tiny::exact_session(tiny::load("tiny-llama"), {.context = length, .batch = length});
    std::minstd_rand random;
    int wrong = 0;
    // Each run goes back to some point of the prompt, and feeds some of what follows.
    const auto run = [&](int times) {
        while (times-- > 0) {
            const auto past = static_cast<std::int64_t>(random() % length);
            const auto count = static_cast<std::int64_t>(1 + random() % (length - past));
            session.rewind(std::min(past, session.length()));
            const auto logits = session.feed(std::span(expected.tokens).subspan(session.length(), count));
            wrong += tiny::worst_error(logits, expected.logits_at(session.length() - 1)) < tiny::equivalent ? 0 : 1;
        }
    };
    run(2000);
    const Driver driver;
    const std::int64_t settled = memory_in_use();
    run(100'000);
    const std::int64_t growth = memory_in_use() - settled;
    WARN(fmt::format("memory grew by {} bytes", growth));
    // The smallest allocation, if each run leaked it, would come to 3 MB.
    CHECK(growth < (1 << 20));
    CHECK(wrong == 0);
    CHECK(driver.create_buffer.calls() + driver.build.calls() == 0);
    CHECK(driver.other_references == 0);
}

}  // namespace
}  // namespace quern::test

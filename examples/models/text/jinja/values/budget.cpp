#include "models/text/jinja/values/budget.hpp"

#include <algorithm>

#include "models/text/jinja/values/failure.hpp"

namespace quern::llm::jinja {
namespace {

constexpr int most_nestings = 512;
constexpr std::size_t bytes_for_a_step = 128;

struct Account {
    bool is_open = false;
    Limits limits{};
    std::size_t steps = 0, bytes = 0;
};

constinit thread_local Account account;
constinit thread_local int nestings = 0;

}  // namespace

Budget::Budget(const Limits& limits) { account = {.is_open = true, .limits = limits}; }

Budget::~Budget() { account = {}; }

void spend(std::size_t steps) {
    if (!account.is_open) return;
    if (steps > account.limits.steps - account.steps) fail("it takes more than {} steps", account.limits.steps);
    account.steps += steps;
}

void hold_bytes(std::size_t bytes) {
    if (!account.is_open) return;
    if (bytes > account.limits.bytes - account.bytes)
        fail("it needs more than {} bytes of memory", account.limits.bytes);
    spend(bytes / bytes_for_a_step);
    account.bytes += bytes;
}

void release_bytes(std::size_t bytes) noexcept { account.bytes -= std::min(bytes, account.bytes); }

Nesting::Nesting() {
    if (nestings == most_nestings) fail("it nests or recurses too deeply");
    spend();
    ++nestings;
}

Nesting::~Nesting() { --nestings; }

}  // namespace quern::llm::jinja

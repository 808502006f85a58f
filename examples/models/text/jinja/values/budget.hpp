// A template comes from a stranger's file, so its time, memory and depth are counted. The counts belong to the thread,
// which lets every container pay through its allocator.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

namespace quern::llm::jinja {

struct Limits {
    /// A step is a statement, an operation, or a few characters that are read or copied.
    std::size_t steps = 2'000'000;
    /// What the values hold at one time.
    std::size_t bytes = 32 << 20;
    std::size_t output_characters = 1 << 20;
};

/// While it lives, passing the limits on steps or bytes is a Failure.
class Budget {
public:
    explicit Budget(const Limits& limits);
    Budget(const Budget&) = delete;
    ~Budget();
};

void spend(std::size_t steps = 1);
void hold_bytes(std::size_t bytes);
void release_bytes(std::size_t bytes) noexcept;

/// One level of recursion. Too many are a Failure, long before the stack ends.
class Nesting {
public:
    Nesting();
    Nesting(const Nesting&) = delete;
    ~Nesting();
};

template <class T>
struct Metered {
    using value_type = T;

    Metered() = default;
    template <class Other>
    Metered(const Metered<Other>& /*other*/) {}

    T* allocate(std::size_t count) {
        hold_bytes(count * sizeof(T));
        return std::allocator<T>().allocate(count);
    }
    void deallocate(T* items, std::size_t count) noexcept {
        release_bytes(count * sizeof(T));
        std::allocator<T>().deallocate(items, count);
    }
    bool operator==(const Metered&) const = default;
};

template <class T>
using Vector = std::vector<T, Metered<T>>;

template <class T, class... Parts>
std::shared_ptr<T> make_metered(Parts&&... parts) {
    return std::allocate_shared<T>(Metered<T>(), std::forward<Parts>(parts)...);
}

}  // namespace quern::llm::jinja

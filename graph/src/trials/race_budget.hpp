#pragma once

#include <cstdint>

namespace quern::detail {

/// The time that the races of one `compile` may take. With most compilers, it goes on building the rivals' programs.
class RaceBudget {
public:
    explicit RaceBudget(double seconds) : seconds_left_(seconds), grace_(0.75 * seconds) {}

    bool is_spent() const { return seconds_left_ <= 0; }
    /// Whether there is time for a rival that needs so many programs to be built. The first of a contest may run over,
    /// since a slow compiler would otherwise allow no race at all. A second one must leave time for other contests.
    bool admits(std::int64_t programs, bool is_first) const {
        const double seconds = builds_ == 0 ? 0 : static_cast<double>(programs) * build_seconds_ / builds_;
        return !is_spent() && seconds <= (is_first ? seconds_left_ + grace_ : seconds_left_ / 2);
    }

    void spend(double seconds) { seconds_left_ -= seconds; }
    /// Tells how slow the compiler is. The time is given back if the start would have spent it anyway.
    void note_build(double seconds, bool is_free) {
        build_seconds_ += seconds, ++builds_;
        if (is_free) seconds_left_ += seconds;
    }

private:
    double seconds_left_, grace_, build_seconds_ = 0;
    int builds_ = 0;
};

}  // namespace quern::detail

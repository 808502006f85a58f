#include "tests/support/compare.hpp"

#include <vector>

#include "graph/src/run/comparison.hpp"

namespace quern::test {

std::string difference(std::span<const double> actual, std::span<const double> expected, double tolerance) {
    return detail::discrepancy(actual, expected, tolerance);
}

std::string difference(std::span<const float> actual, std::span<const float> expected, double tolerance) {
    return difference(std::vector<double>(actual.begin(), actual.end()),
                      std::vector<double>(expected.begin(), expected.end()), tolerance);
}

}  // namespace quern::test

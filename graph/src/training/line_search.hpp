#pragma once

#include <functional>

namespace quern::detail {

/// The loss at a distance along a line, and its derivative there.
struct LinePoint {
    double distance = 0, loss = 0, slope = 0;
};

/// A point that meets the strong Wolfe conditions, or failing that the best one seen, which may be `start`. The slope
/// at `start` must be negative. A point that is not finite counts as too far.
LinePoint search_line(const std::function<LinePoint(double distance)>& evaluate, const LinePoint& start,
                      double first_distance);

}  // namespace quern::detail

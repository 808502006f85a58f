// Bracketing and zooming, as in algorithms 3.5 and 3.6 of Nocedal and Wright's Numerical Optimization.
#include "graph/src/training/line_search.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

namespace quern::detail {
namespace {

/// The shares of the first slope by which the loss must fall, and to which the slope must shrink.
constexpr double least_descent = 1e-4, most_slope = 0.9;
/// The share of the loss that a step must gain if it does not shrink the slope.
constexpr double least_gain = 1e-5;
constexpr int most_line_points = 40;

bool is_finite(const LinePoint& point) { return std::isfinite(point.loss) && std::isfinite(point.slope); }

/// Where the cubic through both points is lowest, kept to the range of shares of the way from a to b.
double interpolate(const LinePoint& a, const LinePoint& b, double least_share, double most_share) {
    const double span = b.distance - a.distance;
    const double bend = a.slope + b.slope - 3 * (b.loss - a.loss) / span;
    const double root = std::copysign(std::sqrt(bend * bend - a.slope * b.slope), span);
    const double share = 1 - (b.slope + root - bend) / (b.slope - a.slope + 2 * root);
    return a.distance +
           span * (std::isfinite(share) ? std::clamp(share, least_share, most_share) : (least_share + most_share) / 2);
}

}  // namespace

LinePoint search_line(const std::function<LinePoint(double distance)>& evaluate, const LinePoint& start,
                      double first_distance) {
    // Once there is a `beyond`, a point that will do lies between it and `best`.
    LinePoint best = start;
    std::optional<LinePoint> beyond;
    double distance = first_distance;
    for (int tried = 0; tried < most_line_points; ++tried) {
        const LinePoint point = evaluate(distance), before = best;
        // Near a minimum f32 cannot tell losses apart, so a tie is left to the slope.
        const double descent = least_descent * point.distance * start.slope;
        const bool descends =
            is_finite(point) && point.loss <= static_cast<float>(start.loss + descent) && point.loss <= best.loss;
        if (descends && std::abs(point.slope) <= -most_slope * start.slope) return point;
        // The steps have become too short to change anything.
        if (beyond && point.loss == best.loss && point.slope == best.slope) break;
        if (!descends) {
            beyond = point;
        } else {
            if (point.slope * (beyond ? beyond->distance - point.distance : 1) >= 0) beyond = best;
            best = point;
        }
        distance = !beyond              ? interpolate(before, best, 2, 10)
                   : is_finite(*beyond) ? interpolate(best, *beyond, 0.1, 0.9)
                                        : std::lerp(best.distance, beyond->distance, 0.25);
    }
    // Before a wall, gains the size of a rounding error would let the search creep on for ever.
    return best.loss < start.loss - least_gain * std::abs(start.loss) ? best : start;
}

}  // namespace quern::detail

// GGUF's settings for rotary positions.
#pragma once

#include "models/architectures/model.hpp"
#include "models/files/settings.hpp"
#include "quern/ops.hpp"

namespace quern::llm {

constexpr double usual_rope_base = 10000;

/// What YaRN multiplies the turned values by, for a context that is `stretch` times as long.
double yarn_magnitude(double stretch, double strength = 1);

/// How heads turn, from the group "rope", with linear or YaRN scaling. Other scalings are refused.
RopeOptions read_rope(const Settings& rope, const Dimensions& dimensions, RopeStyle style);
/// The same for layers that have a base of their own, and are not stretched.
RopeOptions read_window_rope(const Settings& rope, const Dimensions& dimensions, RopeStyle style);

/// `rope` with the frequency of each pair also divided by its divisor.
RopeOptions slowed(RopeOptions rope, const std::vector<float>& divisors);

}  // namespace quern::llm

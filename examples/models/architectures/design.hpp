// What GGUF's settings say of a model. They are all read before any weight is, so a header alone can be judged. A
// missing one has the default that llama.cpp gives it.
#pragma once

#include "models/architectures/model.hpp"
#include "models/files/settings.hpp"
#include "quern/ops.hpp"

namespace quern::llm {

/// Far above any real head's width, and low enough that a wrong one cannot exhaust memory.
constexpr std::int64_t widest_head = 1 << 16;

/// Which layers' queries see only the latest keys.
struct Windows {
    /// Zero if none does.
    int size = 0;
    /// A period, whose last layer sees all keys, or 0 if none does. Or else, for each layer, whether it has the window.
    std::variant<std::int64_t, std::vector<std::int64_t>> pattern{};

    std::optional<int> of_layer(std::int64_t layer) const;
};

struct ExpertDesign {
    std::int64_t count = 0, used = 0, width = 0;
    /// Whether the shares of those that are used are scaled to sum to one.
    bool normalized = true;
};

struct Design {
    /// The vocabulary is left to the weights.
    Dimensions dimensions;
    std::int64_t feed_forward_width = 0;
    float norm_eps = 0;
    /// Of the layers that see all keys, and of those with a window.
    RopeOptions rotation{}, window_rotation{};
    Windows windows{};
    std::optional<float> attention_scale{};
    /// If above zero, a logit l becomes cap * tanh(l / cap).
    float logit_cap = 0;
    ExpertDesign experts{};
};

Dimensions read_dimensions(const Settings& settings);

/// What Llama's descendants share. `window_period` is the architecture's own pattern of windows, if it has one.
Design read_decoder(const Settings& settings, RopeStyle style, std::optional<std::int64_t> window_period = {});

/// Refuses any setting that the architecture has not read, unless its value is known to change nothing.
void refuse_other_settings(const Settings& settings, const Dimensions& dimensions);

// GGUF's settings for rotary positions, in rope_settings.cpp.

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

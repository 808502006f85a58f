#pragma once

#include "graph/src/plan/blueprint.hpp"
#include "graph/src/plan/settings.hpp"
#include "runtime/src/memory/weight_store.hpp"

namespace quern::detail {

/// By their values. They stay on the device while this holds them.
using PlacedWeights = std::map<int, WeightStore::Handle>;

/// Repacks and uploads those of the blueprint's weights that the device does not have yet.
PlacedWeights place_weights(const Blueprint& blueprint, const Device& device, const ProgressHandler& on_progress);

/// Block formats reach further than f16, both up and down, and only placing a weight reads it. This excludes from the
/// next plan each variant that decodes to f16 a placed weight which does not fit that, and says whether there was none.
bool pass_weight_range(const Blueprint& blueprint, const PlacedWeights& weights, Lessons& lessons);

}  // namespace quern::detail

// A config.json's settings for rotary positions. transformers 5 moved "rope_theta" and "rope_scaling" into
// "rope_parameters", and reads both forms.
#pragma once

#include "models/architectures/translation.hpp"

namespace quern::llm {

/// For a model whose layers all turn alike.
void translate_rope(const Settings& config, Translation& translation);

/// For one whose layers with a window have a base of their own. The config must have "rope_theta" and
/// "rope_local_base_freq", if only by default.
void translate_rope_by_layer_type(const Settings& config, Translation& translation);

}  // namespace quern::llm

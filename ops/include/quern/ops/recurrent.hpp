// Layers that carry a state from token to token, as ggml defines them. Each takes the state before the first token and
// returns the one after the last. To keep states between runs, read them with `get_rows` and write them with
// `set_rows`. The arithmetic is f32.
#pragma once

#include <optional>

#include "quern/value.hpp"

namespace quern {

/// A layer's result for each token, and its state after the last.
struct Recurrence {
    /// With the type and shape of x, or of v.
    Value y;
    /// With the type and shape of the old state.
    Value state;
};

/// Mamba's causal convolution of each channel of x[sequences, tokens, channels] with w[channels, taps]. The
/// state[sequences, channels, taps - 1] holds the tokens before.
Recurrence ssm_conv(const Value& x, const Value& w, const Value& state, Location where = Location::current());

// In `ssm_scan`, x is [sequences, tokens, heads, width] and dt is [sequences, tokens, heads]. b and c are
// [sequences, tokens, groups, n], where neighbouring heads share a group. The state is [sequences, heads, width, n].

/// Mamba's selective scan. With d = softplus(dt): S = exp(d a) S + d x bᵀ, and then y = S c. Mamba 2 has a[heads, 1].
/// Mamba 1 has a[heads, n], and a head of width 1 for each channel.
Recurrence ssm_scan(const Value& x, const Value& dt, const Value& a, const Value& b, const Value& c, const Value& state,
                    Location where = Location::current());

// In the rest, v is [sequences, tokens, heads, value width], and the other operands that change with the token are
// [sequences, tokens, heads, key width].

/// y = rᵀ (S + diag(bonus) k vᵀ), and then S = diag(decay) S + k vᵀ. The bonus is [heads, key width] and the state is
/// [sequences, heads, key width, value width].
Recurrence rwkv_wkv6(const Value& r, const Value& k, const Value& v, const Value& decay, const Value& bonus,
                     const Value& state, Location where = Location::current());

/// S = S diag(decay) + S a bᵀ + v kᵀ, and then y = S r. The state is [sequences, heads, value width, key width].
Recurrence rwkv_wkv7(const Value& r, const Value& k, const Value& v, const Value& decay, const Value& a, const Value& b,
                     const Value& state, Location where = Location::current());

/// Options of `gated_linear_attention`.
struct GatedLinearAttentionOptions {
    /// Multiplies y. Default: 1 / sqrt(key width).
    std::optional<float> scale{};
};
/// S = diag(gate) S + k vᵀ, and then y = scale qᵀ S. The state is [sequences, heads, key width, value width].
Recurrence gated_linear_attention(const Value& q, const Value& k, const Value& v, const Value& gate, const Value& state,
                                  const GatedLinearAttentionOptions& options = {},
                                  Location where = Location::current());

}  // namespace quern

#include "info/check/samples.hpp"
#include "ops/src/defs/image/pixels.hpp"
#include "quern/ops.hpp"

namespace quern::info {

using namespace detail;

namespace {

constexpr std::int64_t sample_channels = 12;

Value sample_signal(Trial& t, Type type = f32) { return t.input(type, {2, sample_channels, 45}); }
Value sample_image(Trial& t, Type type = f32) { return t.input(type, {2, sample_channels, 11, 13}); }

/// With a group for each channel, they are thin enough for the variants that do not tile.
void add_convolution_samples(SampleWriter& add, Type type, int groups) {
    const std::int64_t each = sample_channels / groups;
    add("conv_1d", [=](Trial& t) {
        return conv_1d(sample_signal(t, type), t.weight(type, {24, each, 3}),
                       {.stride = 2, .padding = 1, .groups = groups});
    });
    add("conv_2d", [=](Trial& t) {
        const Value bias = t.input(type, {24});
        return conv_2d(sample_image(t, type), t.weight(type, {24, each, 3, 3}),
                       {.padding = 1, .groups = groups, .bias = bias});
    });
    add("conv_transpose_1d", [=](Trial& t) {
        return conv_transpose_1d(sample_signal(t, type), t.weight(type, {sample_channels, each, 4}),
                                 {.stride = 2, .groups = groups});
    });
    add("conv_transpose_2d", [=](Trial& t) {
        return conv_transpose_2d(sample_image(t, type), t.weight(type, {sample_channels, each, 2, 3}),
                                 {.stride = 2, .groups = groups});
    });
    add("conv_weight_gradient", [=](Trial& t) {
        WindowAttributes attributes{{1, 1}, {0, 0}, {1, 1}};
        attributes.groups = groups;
        return conv_weight_gradient(t.input(type, {1, sample_channels, 5, 7}),
                                    t.input(type, {1, sample_channels, 3, 5}), attributes, {3, 3}, Location::current());
    });
}

/// The planner makes these ops of the public ones, for images whose channels come last.
void add_pixel_samples(SampleWriter& add) {
    const auto pixels = [](Trial& t, std::int64_t channels = sample_channels) {
        return permute(t.input(f32, {2, 11, 13, channels}), {0, 3, 1, 2});
    };
    const auto convolved = [](Trial& t, const Value& x, int groups = 1) {
        const Value w = t.weight(f32, {48, x.size(1).value() / groups, 3, 3});
        return conv_2d(x, w, {.padding = 1, .groups = groups});
    };
    for (const std::int64_t channels : {3, 32})
        add("mul_mat", [=](Trial& t) { return relu(convolved(t, pixels(t, channels))); });
    for (const int groups : {3, 48})
        add("grouped_conv", [=](Trial& t) { return relu(convolved(t, pixels(t, 48), groups)); });
    add("fold_patches", [=](Trial& t) {
        return conv_transpose_2d(pixels(t), t.weight(f32, {sample_channels, 8, 3, 3}), {.stride = 2, .padding = 1});
    });
    add("pad_channels", [](Trial& t) { return pad_channels(permute(t.input(f16, {2, 3, 11, 13}), {0, 2, 3, 1}), 8); });
    add("pool_pixels", [=](Trial& t) { return pool_2d(convolved(t, pixels(t)), Pooling::max, 3, {.stride = 2}); });
    add("upscale_pixels", [=](Trial& t) { return upscale(convolved(t, pixels(t)), 22, 30); });
    add("group_norm_pixels", [=](Trial& t) { return silu(group_norm(convolved(t, pixels(t)), 4)); });
}

/// [sequences, tokens, heads, width].
Value head_vectors(Trial& t, Trial::Range range = {-1, 1}) { return t.input(f32, {2, 19, 4, 64}, range); }
Value head_decays(Trial& t) { return head_vectors(t, {0.5, 1}); }
Value head_states(Trial& t) { return t.input(f32, {2, 4, 64, 64}); }

void add_recurrent_samples(SampleWriter& add) {
    const auto both = [](const Recurrence& result) { return std::vector{result.y, result.state}; };
    add("lstm", [](Trial& t) {
        const auto [y, hidden, cell] = lstm(t.input(f32, {3, 9, 8}), t.input(f32, {160, 8}), t.weight(f16, {160, 40}),
                                            {.lengths = t.input(i32, {3}, {0, 9})});
        return std::vector{y, hidden, cell};
    });
    for (const bool reset_first : {false, true})
        add("gru", [=](Trial& t) {
            return both(gru(t.input(f32, {3, 9, 8}), t.input(f32, {120, 8}), t.weight(f32, {120, 40}),
                            {.reverse = true, .reset_first = reset_first}));
        });
    add("ssm_conv", [=](Trial& t) {
        return both(ssm_conv(t.input(f32, {2, 19, 72}), t.input(f32, {72, 4}), t.input(f32, {2, 72, 3})));
    });
    for (const std::int64_t rates : {1, 64})
        add("ssm_scan", [=](Trial& t) {
            return both(ssm_scan(head_vectors(t), t.input(f32, {2, 19, 4}), t.input(f32, {4, rates}, {-1, 0}),
                                 head_vectors(t), head_vectors(t), head_states(t)));
        });
    add("rwkv_wkv6", [=](Trial& t) {
        return both(rwkv_wkv6(head_vectors(t), head_vectors(t), head_vectors(t), head_decays(t), t.input(f32, {4, 64}),
                              head_states(t)));
    });
    add("rwkv_wkv7", [=](Trial& t) {
        // Larger a and b would make the state grow without bound.
        return both(rwkv_wkv7(head_vectors(t), head_vectors(t), head_vectors(t), head_decays(t),
                              head_vectors(t, {-0.1, 0.1}), head_vectors(t, {-0.1, 0.1}), head_states(t)));
    });
    add("gated_linear_attention", [=](Trial& t) {
        return both(
            gated_linear_attention(head_vectors(t), head_vectors(t), head_vectors(t), head_decays(t), head_states(t)));
    });
}

Recurrence sample_delta_net(Trial& t, std::int64_t tokens, const Value& state) {
    const Value q = t.input(f32, {1, tokens, 2, 64}), k = t.input(f32, q.shape()), v = t.input(f32, {1, tokens, 4, 64});
    const Value gate = t.input(f32, {1, tokens, 4}, {-1, 0}), beta = t.input(f32, gate.shape(), {0, 1});
    return gated_delta_net(q, k, v, gate, beta, state, {.norm_eps = 1e-6F});
}

/// The recurrence's result for one token, with its state in a table.
Value with_stored_state(Trial& t, const Extents& shape, const std::function<Recurrence(const Value&)>& recurrence) {
    const Value table = t.state(f32, shape);
    const auto [y, next] = recurrence(get_rows(table, t.input(i32, {1}, {0, 2})));
    set_rows(table, t.input(i32, {1}, {0, 2}), next);
    return y;
}

Value sample_conv_delta_step(Trial& t) {
    const Value from = t.input(i32, {1}, {0, 2}), to = t.input(i32, {1}, {0, 2});
    const Value pasts = t.state(f32, {3, 512, 3}), states = t.state(f32, {3, 4, 64, 64});
    const Value x = t.input(f32, {1, 1, 512}), w = t.input(f32, {512, 4});
    const auto [mixed, past] = ssm_conv(x, w, get_rows(pasts, from));
    set_rows(pasts, to, past);
    const auto heads = [rows = silu(mixed)](std::int64_t first, std::int64_t count) {
        return reshape(slice(rows, 2, 64 * first, 64 * (first + count)), {1, 1, count, 64});
    };
    const Value q = heads(0, 2), k = heads(2, 2), v = heads(4, 4);
    const Value gate = t.input(f32, {1, 1, 4}, {-1, 0}), beta = t.input(f32, gate.shape(), {0, 1});
    const auto [y, state] = gated_delta_net(q, k, v, gate, beta, get_rows(states, from), {.norm_eps = 1e-6F});
    set_rows(states, to, state);
    return y;
}

void add_delta_net_samples(SampleWriter& add) {
    for (const std::int64_t tokens : {1, 37})
        add("gated_delta_net", [=](Trial& t) {
            const auto [y, state] = sample_delta_net(t, tokens, t.input(f32, {1, 4, 64, 64}));
            return std::vector{y, state};
        });
    add("delta_net_step", [](Trial& t) {
        const Value y =
            with_stored_state(t, {3, 4, 64, 64}, [&](const Value& old) { return sample_delta_net(t, 1, old); });
        const Value normed = rms_norm(y) * t.input(f32, {64});
        return swiglu(t.input(f32, y.shape()), normed);
    });
    add("ssm_conv_step", [](Trial& t) {
        const Value x = t.input(f32, {1, 1, 80}), w = t.input(f32, {80, 4});
        return silu(with_stored_state(t, {3, 80, 3}, [&](const Value& old) { return ssm_conv(x, w, old); }));
    });
    add("conv_delta_step", sample_conv_delta_step);
    add("solve_triangular", [](Trial& t) {
        const Value a = t.input(f32, {2, 19, 19}, {-0.2, 0.2});
        return solve_triangular(a, t.input(f32, {2, 19, 48}), {.unit_diagonal = true});
    });
}

}  // namespace

void add_signal_samples(SampleWriter& add) {
    for (const Type type : {f32, f16}) add_convolution_samples(add, type, 1);
    add_convolution_samples(add, f32, sample_channels);
    add("pool_1d",
        [](Trial& t) { return pool_1d(sample_signal(t), Pooling::average, 3, {.stride = 2, .padding = 1}); });
    add("pool_2d", [](Trial& t) { return pool_2d(sample_image(t), Pooling::max, 3, {.stride = 2, .padding = 1}); });
    add("im2col", [](Trial& t) { return im2col(sample_image(t), 3, {.padding = 1}); });
    add("patches", [](Trial& t) {
        return t.graph.apply("patches", {t.input(f32, {2, 11, 13, sample_channels})},
                             Attributes::from(WindowAttributes{{2, 1}, {1, 1}, {1, 2}, {3, 2}}));
    });
    for (const Interpolation mode : {Interpolation::nearest, Interpolation::bilinear, Interpolation::bicubic})
        add("upscale", [=](Trial& t) { return upscale(sample_image(t), 22, 30, {.mode = mode}); });
    add_pixel_samples(add);
    add("upscale",
        [](Trial& t) { return upscale(sample_image(t), 5, 8, {.mode = Interpolation::bilinear, .antialias = true}); });
    for (const GridSampleOptions options :
         {GridSampleOptions{}, {.mode = Interpolation::bicubic, .padding = GridPadding::reflection}})
        add("grid_sample", [=](Trial& t) { return grid_sample(sample_image(t), t.input(f32, {2, 9, 7, 2}), options); });
    for (const int size : {60, 2100})
        add("stft",
            [=](Trial& t) { return stft(t.input(f32, {2, 3 * size}), size, {.hop = size / 2, .center = false}); });
    add_recurrent_samples(add);
    add_delta_net_samples(add);
}

}  // namespace quern::info

// Attention's gradient, in memory that is linear in the sequence. See kernels/generic/attention/backward.cl.
#include "ops/src/defs/attention/backward.hpp"

#include <algorithm>
#include <numeric>

#include "ops/src/core/definition.hpp"
#include "ops/src/core/dispatch.hpp"
#include "ops/src/defs/elementwise/elementwise.hpp"

namespace quern::detail {
namespace {

using BackwardForm = AttentionGradientAttributes;

std::vector<TensorType> infer_backward(Inference& call) {
    const auto form = call.attributes.as<BackwardForm>();
    const auto first = static_cast<std::ptrdiff_t>(form.gradient_input());
    expect_inputs(call, first + 2 + form.head_vectors());
    Inference forward{call.attributes, call.inputs};
    forward.inputs.erase(forward.inputs.begin() + first, forward.inputs.begin() + first + 2);
    TensorType y = OpRegistry::standard()["attention"].infer(forward)[0];
    expect_float("k", call.inputs[1]);
    expect_float("v", call.inputs[2]);
    expect_type("the gradient", call.inputs[first], y);
    y.shape.pop_back();
    expect_type("the tensor of deltas", call.inputs[first + 1], y);
    if (form.wants_mask && !form.masked) throw GraphError("there is no mask");

    std::vector<TensorType> outputs{
        {f32, call.inputs[0].shape}, {f32, call.inputs[1].shape}, {f32, call.inputs[2].shape}, y};
    if (form.wants_mask) outputs.push_back({f32, call.inputs[3].shape});
    return outputs;
}

/// The numbers of kernels/generic/attention/backward.cl.
struct BackwardTile {
    std::int64_t teams, members, lanes, each, block, run;

    std::int64_t local_bytes(const Attention& attention) const {
        return (attention.key_width + attention.value_width + 2 * block) * teams * lanes * 4;
    }
};

BackwardTile backward_tile(const Attention& attention, const Capabilities& device) {
    const std::int64_t in_registers = device.vector_width >= 16 ? 8 : 4;
    const std::int64_t common_width = std::gcd(attention.key_width, attention.value_width);
    BackwardTile tile{16, 16, 4, 4, 64, std::gcd(common_width, 4)};
    if (device.kind == DeviceKind::cpu || device.max_group_size < tile.members)
        tile = {1, 1, 16, in_registers, 32, std::gcd(common_width, in_registers)};
    const auto is_too_large = [&] { return tile.local_bytes(attention) > device.local_bytes; };
    while (tile.teams > 1 && (is_too_large() || tile.teams * tile.members > device.max_group_size)) tile.teams /= 2;
    while (tile.lanes > 2 && is_too_large()) tile.lanes /= 2;
    return tile;
}

/// Copies x to scratch memory as f32, with its heads before its tokens.
Address packed_by_heads(Operand x, const Call& call, Workspace& workspace, std::vector<Launch>& launches) {
    for (Shape* list : {&x.shape, &x.strides}) std::swap((*list)[x.rank() - 3], (*list)[x.rank() - 2]);
    const Operand packed = dense_operand({f32, x.shape}, workspace.scratch(4 * x.count().max()));
    launches.push_back(map_launch(call.device, Expression::input(0), {x}, packed));
    return packed.address;
}

std::vector<Launch> dispatch_backward(const Call& call, Workspace& workspace) {
    const Attention attention(call);
    const auto form = call.attributes.as<BackwardForm>();
    const BackwardTile tile = backward_tile(attention, call.device);
    const Operand &g = call.inputs[form.gradient_input()], &deltas = call.inputs[form.gradient_input() + 1];

    std::vector<Launch> launches;
    Launch shared;
    for (const auto& [name, x] : {std::pair{"q", attention.q}, {"k", attention.k}, {"v", attention.v}, {"g", g}})
        shared.pass(name, packed_by_heads(x, call, workspace, launches));
    shared.pass("deltas", deltas.address).pass("measures", workspace.scratch(8 * deltas.count().max()));
    const auto add = [&](Launch launch) -> Launch& {
        attention.pass_options(launch, call, workspace);
        launch.arguments.insert(shared.arguments.begin(), shared.arguments.end());
        return launches.emplace_back(launch.define("RUN", tile.run).pass("batches", attention.batches));
    };
    const auto add_walk = [&](bool owns_keys, std::int64_t heads, const Size& tokens) -> Launch& {
        Launch launch{"generic/attention/backward.cl", "backward",
                      attention.batches * heads * ceil_div(tokens, tile.teams * tile.lanes), tile.teams * tile.members,
                      tile.local_bytes(attention)};
        launch.define("MEMBERS", tile.members).define("LANES", tile.lanes).define("EACH", tile.each);
        return add(launch.define("BLOCK", tile.block).define("OWNS_KEYS", owns_keys));
    };

    const Address dq = call.outputs[BackwardForm::dq].address, dk = call.outputs[BackwardForm::dk].address,
                  dv = call.outputs[BackwardForm::dv].address;
    const Size reach = attention.window == 0 ? attention.keys + attention.queries : attention.window;
    add_walk(false, attention.heads, attention.queries)
        .pass("dq", dq)
        .pass("sink_shares", call.outputs[BackwardForm::sink_shares].address);
    add_walk(true, attention.key_heads, attention.keys).pass("dk", dk).pass("dv", dv).pass("reach", reach);
    if (attention.causal || attention.window != 0 || attention.masked || attention.has_lengths) {
        const Size rows =
            attention.batches * (attention.queries * attention.heads + 2 * attention.keys * attention.key_heads);
        Launch mend =
            spread(call.device, "generic/attention/mend_gradients.cl", "mend_gradients", rows, attention.key_width);
        add(mend.define("TILE", tile.teams * tile.lanes)
                .pass("dq", dq)
                .pass("dk", dk)
                .pass("dv", dv)
                .pass("reach", reach));
    }
    if (form.wants_mask) {
        const Operand& dmask = call.outputs[BackwardForm::dmask];
        add(spread(call.device, "generic/attention/mask_gradient.cl", "mask_gradient", dmask.count(),
                   attention.key_width))
            .pass("dmask", dmask.address)
            .pass("mask_batches", from_end(dmask.shape, 4))
            .pass("mask_heads", from_end(dmask.shape, 3))
            .pass("mask_queries", from_end(dmask.shape, 2))
            .pass("mask_keys", from_end(dmask.shape, 1));
    }
    return launches;
}

std::string backward_declines(const Call& call) {
    const Attention attention(call);
    return backward_tile(attention, call.device).local_bytes(attention) > call.device.local_bytes
               ? "needs two heads of keys and of values to fit in local memory"
               : "";
}

/// Five products are needed, where the forward pass has two.
Size backward_flops(const Call& call) { return OpRegistry::standard()["attention"].flops(call) * 5 / 2; }

}  // namespace

Gradients attention_gradient(const Backward& call) {
    const auto forward = call.attributes.as<AttentionAttributes>();
    const BackwardForm form{forward, forward.masked && call.wanted[3]};
    const Value &g = call.gradients[0], deltas = sum(g * call.outputs[0]);
    std::vector<Value> inputs = call.inputs;
    for (Value& cache : std::span(inputs).subspan(1, 2))
        if (is_quantized(cache.type())) cache = cast(cache, f32);
    inputs.insert(inputs.end() - form.head_vectors(), {g, deltas});
    const auto results = g.builder().apply("attention_gradient", inputs, Attributes::from(form));

    Gradients parts(results.begin(), results.begin() + 3);
    parts.resize(call.inputs.size());
    if (form.wants_mask) parts[3] = results[BackwardForm::dmask];
    if (form.has_sinks && call.wanted.back()) parts.back() = -(results[BackwardForm::sink_shares] * deltas);
    return parts;
}

OpDefinition define_attention_gradient() {
    const auto access = [](const Attributes& attributes, std::size_t input) {
        const std::size_t g = attributes.as<BackwardForm>().gradient_input();
        return input < 3 || input == g ? Access::strided : input > g ? Access::dense : Access::rows;
    };
    return {.name = "attention_gradient",
            .infer = infer_backward,
            .reference = reference_attention_gradient,
            .variants = {{Family::generic, "backward", dispatch_backward, backward_declines}},
            .access = access,
            .flops = backward_flops,
            .internal = true};
}

}  // namespace quern::detail

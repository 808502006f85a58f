// The recurrences whose state is a matrix for each head.
#include "ops/src/defs/recurrent/scans.hpp"

#include <algorithm>
#include <cmath>

#include "ops/src/core/definition.hpp"
#include "quern/ops/recurrent.hpp"

namespace quern {
namespace detail {
namespace scans {
namespace {

std::vector<TensorType> infer(const Scan& scan, Inference& call) {
    expect_inputs(call, scan.inputs());
    call.attributes.as<ScanAttributes>();
    const auto& in = call.inputs;
    for (std::size_t i = 0; i < in.size(); ++i) expect_float(scan.roles[i], in[i]);
    for (const Input i : {values, keys})
        if (in[i].rank() != 4)
            fail<GraphError>("{} is {}, but must be [sequences, tokens, heads, width]", scan.roles[i], in[i]);
    const Shape& v = in[values].shape;
    const Size &teams = scan.rule == Rule::mamba ? in[keys].shape[2] : v[2], &width = in[keys].shape[3];
    if (!width.is_constant() || width == 0)
        fail<GraphError>("{} is {}, but its last axis must be fixed and not empty", scan.roles[keys], in[keys]);
    if (teams != v[2] && (teams.min() < 1 || v[2] / teams * teams != v[2]))
        fail<GraphError>("the heads of {} do not fall into {} equal groups", in[values], teams);

    const auto expect = [&](std::size_t i, const Shape& shape) {
        if (in[i].shape != shape)
            fail<GraphError>("{} is {} and the keys have a width of {}, so {} must be {}, not {}", scan.roles[values],
                             in[values], width.value(), scan.roles[i], describe(in[i].type, shape), in[i]);
    };
    expect(state, scan.is_transposed() ? Shape{v[0], v[2], width, v[3]} : Shape{v[0], v[2], v[3], width});
    for (std::size_t i = keys; i < in.size(); ++i) {
        if (scan.rule == Rule::mamba && i == decays)
            expect(i, {v[0], v[1], v[2]});
        else if (!scan.is_fixed(i))
            expect(i, {v[0], v[1], teams, width});
        else if (scan.rule != Rule::mamba || in[i].shape != Shape{v[2], 1})
            expect(i, {v[2], width});
    }
    return {in[values], in[state]};
}

/// One token's effect on one line of states. Returns the line's output.
double take_token(Rule rule, const HostArrays& in, std::vector<double>& states, double value, std::int64_t token,
                  std::int64_t head) {
    const std::int64_t heads = in[values].shape[2], teams = in[keys].shape[2], width = std::ssize(states);
    const std::int64_t row = (token * teams + head / (heads / teams)) * width;
    const auto at = [&](Input input, std::int64_t i) { return in[input].values[row + i]; };
    double step = 1, recalled = 0, sum = 0;
    if (rule == Rule::mamba) {
        const double dt = in[decays].values[token * heads + head];
        step = std::max(dt, 0.0) + std::log1p(std::exp(-std::abs(dt)));
    }
    for (std::int64_t i = 0; i < width && rule == Rule::rwkv_7; ++i) recalled += states[i] * at(recall, i);
    for (std::int64_t i = 0; i < width; ++i) {
        const auto of_head = [&] { return in[fixed].values[in[fixed].shape[1] == 1 ? head : head * width + i]; };
        const double input = at(keys, i) * value * step, before = states[i];
        states[i] = before * (rule == Rule::mamba ? std::exp(step * of_head()) : at(decays, i)) + input;
        if (rule == Rule::rwkv_7) states[i] += recalled * at(rewrite, i);
        sum += at(queries, i) * (rule == Rule::rwkv_6 ? before + of_head() * input : states[i]);
    }
    return sum;
}

void reference(const Scan& scan, double scale, const HostArrays& in, HostArrays& out) {
    const Extents& v = in[values].shape;
    const std::int64_t tokens = v[1], heads = v[2], lines = v[3], width = in[keys].shape[3];
    std::vector<double> states(width);
    for (std::int64_t matrix = 0; matrix < v[0] * heads; ++matrix)
        for (std::int64_t line = 0; line < lines; ++line) {
            const auto place = [&](std::int64_t i) {
                return matrix * lines * width + (scan.is_transposed() ? i * lines + line : line * width + i);
            };
            for (std::int64_t i = 0; i < width; ++i) states[i] = in[state].values[place(i)];
            const std::int64_t head = matrix % heads, first = matrix / heads * tokens;
            for (std::int64_t token = first; token < first + tokens; ++token) {
                const std::int64_t at = (token * heads + head) * lines + line;
                out[0].values[at] = scale * take_token(scan.rule, in, states, in[values].values[at], token, head);
            }
            for (std::int64_t i = 0; i < width; ++i) out[1].values[place(i)] = states[i];
        }
}

OpDefinition define(const Scan& scan) {
    return {
        .name = std::string(scan.name),
        .infer = [&scan](Inference& call) { return infer(scan, call); },
        .reference = [&scan](const Attributes& attributes, const HostArrays& in,
                             HostArrays& out) { reference(scan, attributes.as<ScanAttributes>().scale, in, out); },
        .access =
            [&scan](const Attributes&, std::size_t input) {
                return input == state || scan.is_fixed(input) ? Access::dense : Access::rows;
            },
        .flops = [](const Call& call) { return 5 * count_of(call.inputs[values].shape) * call.inputs[keys].shape[3]; },
    };
}

Recurrence apply_scan(std::string_view op, std::vector<Value> inputs, const Location& where, float scale = 1) {
    Builder& builder = inputs.front().builder();
    const auto outputs = builder.apply(op, std::move(inputs), Attributes::from(ScanAttributes{scale}), where);
    return {outputs[0], outputs[1]};
}

}  // namespace
}  // namespace scans

void add_scans(OpRegistry& registry) {
    for (const auto& scan : scans::all) registry.add(scans::define(scan));
}

}  // namespace detail

Recurrence ssm_scan(const Value& x, const Value& dt, const Value& a, const Value& b, const Value& c, const Value& state,
                    Location where) {
    return detail::scans::apply_scan("ssm_scan", {state, x, b, c, dt, a}, where);
}

Recurrence rwkv_wkv6(const Value& r, const Value& k, const Value& v, const Value& decay, const Value& bonus,
                     const Value& state, Location where) {
    return detail::scans::apply_scan("rwkv_wkv6", {state, v, k, r, decay, bonus}, where);
}

Recurrence rwkv_wkv7(const Value& r, const Value& k, const Value& v, const Value& decay, const Value& a, const Value& b,
                     const Value& state, Location where) {
    return detail::scans::apply_scan("rwkv_wkv7", {state, v, k, r, decay, a, b}, where);
}

Recurrence gated_linear_attention(const Value& q, const Value& k, const Value& v, const Value& gate, const Value& state,
                                  const GatedLinearAttentionOptions& options, Location where) {
    const auto width = static_cast<float>(k.rank() == 0 ? 1 : k.shape().back().max());
    return detail::scans::apply_scan("gated_linear_attention", {state, v, k, q, gate}, where,
                                     options.scale.value_or(1 / std::sqrt(width)));
}

}  // namespace quern

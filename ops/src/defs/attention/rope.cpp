#include "ops/src/defs/attention/rope.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <numeric>

#include "ops/src/core/decomposition.hpp"
#include "ops/src/core/definition.hpp"
#include "ops/src/core/inputs.hpp"

namespace quern {

using namespace detail;

namespace {

std::vector<TensorType> infer_rope(Inference& call) {
    expect_inputs(call, 3);
    const TensorType &x = call.inputs[0], &positions = call.inputs[1], &frequencies = call.inputs[2];
    expect_float("x", x, 3);
    const auto rope = call.attributes.as<RopeAttributes>();
    expect_enumerator("style", rope.style, RopeStyle::neox);
    const auto positions_for = [&](int axes) {
        TensorType type{i32, Shape(x.shape.end() - 2 - axes, x.shape.end() - 2)};
        if (rope.sections != 0) type.shape.insert(type.shape.begin(), rope.sections);
        return type;
    };
    const bool batched = x.rank() > 3;
    if (positions != positions_for(1) && !(batched && positions == positions_for(2)))
        fail<GraphError>("x is {}, so the positions must be {}{}, not {}", x, positions_for(1),
                         batched ? " or " + positions_for(2).to_string() : "", positions);
    if (frequencies.type != f32 || frequencies.rank() != 1 || rope.sections < 0 || frequencies.shape[0] == 0 ||
        !frequencies.shape[0].is_multiple_of(rope.section_count()))
        fail<GraphError>("the frequencies must be an f32 vector with a part for each section");
    const std::int64_t width = x.shape.back().value(), turned = 2 * frequencies.shape[0].value() / rope.section_count();
    if (width % 2 != 0 || turned > width)
        fail<GraphError>("x is {}, but its heads must have an even width of at least {}", x, turned);
    return {x};
}

/// Turns the gradient back by the same angles.
Gradients rope_gradient(const Backward& call) {
    return {apply("rope", {call.gradients[0], -call.inputs[1], call.inputs[2]}, call.attributes)};
}

/// Why a head with this many turning values cannot have these options, or "".
std::string rope_fault(const RopeOptions& options, std::int64_t width) {
    const auto& factors = options.frequency_factors;
    if (!factors.empty() && std::ssize(factors) != width / 2)
        return fmt::format("there are {} frequency factors for {} pairs", factors.size(), width / 2);
    const auto positive = [](float number) { return number > 0 && std::isfinite(number); };
    if (!positive(options.base) || !positive(options.stretch) || !std::ranges::all_of(factors, positive))
        return "the base, the stretch and the frequency factors must be positive";
    if (const auto& yarn = options.yarn; yarn && !(yarn->original_context > 0 && options.base > 1 &&
                                                   positive(yarn->beta_slow) && yarn->beta_fast >= yarn->beta_slow))
        return "YaRN needs the original context, a base above 1, and 0 < beta_slow <= beta_fast";
    const auto& sections = options.sections;
    if (!sections.empty() && (std::ranges::min(sections) < 0 ||
                              std::accumulate(sections.begin(), sections.end(), std::int64_t{0}) != width / 2))
        return fmt::format("the sections must share out {} pairs", width / 2);
    return "";
}

/// How much of the stretch applies to one of `pairs` pairs, from 0 to 1.
double stretched_share(const RopeOptions& options, double pair, double pairs) {
    if (!options.yarn) return 1;
    const Yarn& yarn = *options.yarn;
    const auto pair_that_turns = [&](double times) {
        return pairs * std::log(yarn.original_context / (2 * std::numbers::pi * times)) / std::log(options.base);
    };
    const double fast = pair_that_turns(yarn.beta_fast), slow = pair_that_turns(yarn.beta_slow);
    const double first = std::max(yarn.truncate ? std::floor(fast) : fast, 0.0);
    const double last = std::min(yarn.truncate ? std::ceil(slow) : slow, 2 * pairs - 1);
    return std::clamp((pair - first) / std::max(last - first, 0.001), 0.0, 1.0);
}

/// A pair's section, and its place among the pairs over which frequencies fall from 1 towards 1 / base.
struct PairPlace {
    std::size_t section, index, count;
};

PairPlace place_of_pair(const RopeOptions& options, std::size_t pair, std::size_t pairs) {
    const std::vector<std::size_t> sections(options.sections.begin(), options.sections.end());
    if (sections.empty()) return {0, pair, pairs};
    if (options.section_order == RopeSections::alternating) {
        const std::size_t turn = pair % sections.size();
        return {pair / sections.size() < sections[turn] ? turn : 0, pair, pairs};
    }
    std::size_t section = 0, index = pair;
    while (index >= sections[section]) index -= sections[section++];
    if (options.section_order == RopeSections::independent) return {section, index, sections[section]};
    return {section, pair, pairs};
}

std::vector<float> frequency_table(const RopeOptions& options, std::size_t pairs) {
    std::vector<float> table(std::max<std::size_t>(options.sections.size(), 1) * pairs);
    for (std::size_t pair = 0; pair < pairs; ++pair) {
        const PairPlace place = place_of_pair(options, pair, pairs);
        const auto index = static_cast<double>(place.index), count = static_cast<double>(place.count);
        const double share = stretched_share(options, index, count);
        const double frequency = std::pow(options.base, -index / count) * (1 - share + share / options.stretch);
        table[place.section * pairs + pair] =
            static_cast<float>(frequency / (options.frequency_factors.empty() ? 1 : options.frequency_factors[pair]));
    }
    return table;
}

void reference_rope(const Attributes& attributes, const HostArrays& inputs, HostArrays& outputs) {
    const auto rope = attributes.as<RopeAttributes>();
    const HostArray &x = inputs[0], &positions = inputs[1], &frequencies = inputs[2];
    HostArray& y = outputs[0] = x;
    const std::size_t width = x.shape.back(), heads = x.shape[x.shape.size() - 2], sections = rope.section_count();
    const std::size_t pairs = frequencies.values.size() / sections, tokens = positions.values.size() / sections;
    const bool neox = rope.style == RopeStyle::neox;
    for (std::size_t row = 0; row * width < x.values.size(); ++row)
        for (std::size_t pair = 0; pair < pairs; ++pair) {
            double angle = 0;
            // Models are trained on angles that were rounded to f32.
            for (std::size_t section = 0; section < sections; ++section)
                angle += static_cast<float>(positions.values[section * tokens + row / heads % tokens] *
                                            frequencies.values[section * pairs + pair]);
            const double cosine = rope.magnitude * std::cos(angle), sine = rope.magnitude * std::sin(angle);
            const std::size_t first = row * width + (neox ? pair : 2 * pair), second = first + (neox ? pairs : 1);
            y.values[first] = x.values[first] * cosine - x.values[second] * sine;
            y.values[second] = x.values[first] * sine + x.values[second] * cosine;
        }
}

std::vector<Value> decompose_fused_rope(RopeOp op, const Attributes& attributes, const std::vector<Value>& inputs) {
    const auto in = named_inputs<RopeInputs>(op, inputs);
    const auto form = attributes.as<NormedRopeAttributes>();
    const Value x = norms_heads(op) ? rms_norm(*in.x, {.eps = form.eps}) * *in.gain : *in.x;
    const Value rows = apply("rope", {x, *in.positions, *in.frequencies}, Attributes::from<RopeAttributes>(form));
    return {stores_heads(op) ? with_rows_set(*in.table, *in.indices, rows) : rows};
}

OpDefinition define_fused_rope(std::string name, RopeOp op) {
    const Decomposition decomposition = std::bind_front(decompose_fused_rope, op);
    const bool stores = stores_heads(op);
    return {
        .name = std::move(name),
        .infer =
            [=](Inference& call) {
                // Only the planner adds the result of `superseded`.
                expect_inputs(call, count_inputs<RopeInputs>(op) - (stores ? 1 : 0));
                return std::vector{call.inputs[0]};
            },
        .reference = reference_of(decomposition),
        .access = [positions = stores ? 3U : 1U](
                      const Attributes&,
                      std::size_t input) { return input == positions ? Access::dense : Access::rows; },
        .updated_inputs = stores ? 1U : 0U,
        .traits = OpTraits{.decomposition = decomposition,
                           .is_idempotent = [](const Attributes&) { return true; },
                           .internal = true},
    };
}

}  // namespace

Value detail::with_rows_set(const Value& table, const Value& indices, const Value& rows) {
    Shape shape = indices.shape();
    shape.insert(shape.end(), table.shape().begin() + 1, table.shape().end());
    return set_rows(table, indices, rows.shape() == shape ? rows : reshape(rows, shape));
}

void detail::add_rope(OpRegistry& registry) {
    registry.add({
        .name = "rope",
        .infer = infer_rope,
        .reference = reference_rope,
        .access = [](const Attributes&, std::size_t input) { return input == 1 ? Access::dense : Access::rows; },
        .gradient = rope_gradient,
    });
    registry.add(define_fused_rope("rope_store", RopeOp::store));
    registry.add(define_fused_rope("normed_rope", RopeOp::normed_turn));
    registry.add(define_fused_rope("normed_rope_store", RopeOp::normed_store));
}

Value rope(const Value& x, const Value& positions, const RopeOptions& options, Location where) {
    const Size& head = x.shape()[axis_of("rope", x, -1, where)];
    if (!head.is_constant()) reject(where, "rope", "x is {}, but its heads must have a fixed width", x.tensor_type());
    const std::int64_t width = options.width ? *options.width : head.value();
    if (width <= 0 || width % 2 != 0 || width > head.value())
        reject(where, "rope", "{} values of each head of {} cannot turn in pairs", width, x.tensor_type());
    if (const std::string fault = rope_fault(options, width); !fault.empty()) reject(where, "rope", "{}", fault);

    RopeAttributes attributes{options.style, static_cast<int>(options.sections.size())};
    if (options.yarn)
        attributes.magnitude = options.yarn->magnitude.value_or(1 + std::log(std::max(options.stretch, 1.F)) / 10);
    return apply("rope", {x, positions, x.builder().constant(frequency_table(options, width / 2))}, attributes, where);
}

}  // namespace quern

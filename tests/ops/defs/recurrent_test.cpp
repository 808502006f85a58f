#include "tests/ops/defs/signal_cases.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/compare.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/fixture.hpp"
#include "tests/support/harness.hpp"

namespace quern::test {
namespace {

struct ScanSizes {
    Size sequences, tokens;
    std::int64_t heads, key_width, value_width;
    Type type = f32, state_type = f32;
};

/// The operands that change with the token are slices of wider rows, as a model's projections give them.
Value by_token(Case& c, const ScanSizes& s, std::int64_t heads, std::int64_t width, const Fill& fill = uniform(-1, 1)) {
    const Value rows = c.input(s.type, {s.sequences, s.tokens, (heads + 1) * width}, fill);
    return reshape(slice(rows, 2, width, (heads + 1) * width), {s.sequences, s.tokens, heads, width});
}

Recurrence mamba(Case& c, const ScanSizes& s, std::int64_t groups, std::int64_t decays) {
    return ssm_scan(by_token(c, s, s.heads, s.value_width),
                    c.input(s.type, {s.sequences, s.tokens, s.heads}, except(uniform(-3, 3), 1, 100)),
                    c.weight(f32, {s.heads, decays}, uniform(-2, -0.1)), by_token(c, s, groups, s.key_width),
                    by_token(c, s, groups, s.key_width),
                    c.input(s.state_type, {s.sequences, s.heads, s.value_width, s.key_width}));
}

std::vector<Value> all_scans(Case& c, const ScanSizes& s) {
    const auto keyed = [&](double low, double high) {
        return by_token(c, s, s.heads, s.key_width, uniform(low, high));
    };
    const Value r = keyed(-1, 1), k = keyed(-1, 1), decay = keyed(0.5, 1), v = by_token(c, s, s.heads, s.value_width);
    const Value state = c.input(s.state_type, {s.sequences, s.heads, s.key_width, s.value_width});
    ScanSizes narrow = s;
    narrow.heads = 37, narrow.value_width = 1;
    std::vector<Value> outputs;
    for (const auto& [y, new_state] :
         {mamba(c, narrow, 1, s.key_width), mamba(c, s, 2, 1),
          rwkv_wkv6(r, k, v, decay, c.weight(f32, {s.heads, s.key_width}), state),
          rwkv_wkv7(r, k, v, decay, keyed(-0.1, 0.1), keyed(-0.1, 0.1),
                    c.input(s.state_type, {s.sequences, s.heads, s.value_width, s.key_width})),
          gated_linear_attention(r, k, v, decay, state)})
        outputs.insert(outputs.end(), {y, new_state});
    return outputs;
}

std::vector<Value> causal_conv(Case& c, const ScanSizes& s, std::int64_t channels, std::int64_t taps) {
    const Value x = slice(c.input(s.type, {s.sequences, s.tokens, 2 * channels}), 2, channels, 2 * channels);
    const auto [y, state] =
        ssm_conv(x, c.weight(f32, {channels, taps}), c.input(s.state_type, {s.sequences, channels, taps - 1}));
    return {y, state};
}

TEST_CASE("recurrent ops agree with ggml", "[recurrent]") {
    Fixture f("recurrent");
    const auto check = [&](const std::string& name, const Recurrence& result) {
        f.check(name, result.y);
        f.check(name + " state", result.state);
    };
    check("ssm_conv", ssm_conv(f["signal"], f["taps"], f["past"]));
    for (const std::string name : {"mamba 1", "mamba 2"})
        check(name, ssm_scan(f[name + " x"], f[name + " dt"], f[name + " a"], f[name + " b"], f[name + " c"],
                             f[name + " old state"]));
    check("rwkv_wkv6", rwkv_wkv6(f["r"], f["k"], f["v"], f["decay"], f["bonus"], f["old state"]));
    check("rwkv_wkv7", rwkv_wkv7(f["r"], f["k"], f["v"], f["decay"], f["a"], f["b"], f["old state"]));
    check("gla", gated_linear_attention(f["r"], f["k"], f["v"], f["decay"], f["old state"], {.scale = 0.25F}));
}

TEST_CASE("scans take any number of tokens and sequences", "[recurrent]") {
    Case c;
    c.check(all_scans(c, {c.symbol("sequences", {2, 1, 2, 0}), c.symbol("tokens", {1, 35, 0, 3}), 4, 16, 11}));
}

TEST_CASE("ssm_conv keeps old tokens in its state when there are few new ones", "[recurrent]") {
    Case c;
    c.check(causal_conv(c, {c.symbol("sequences", {2, 1, 2, 2}), c.symbol("tokens", {1, 35, 0, 2}), 0, 0, 0}, 24, 4));
}

TEST_CASE("a scan in two runs through a kept state equals one run", "[recurrent]") {
    Case c;
    const Value q = c.weight(f32, {1, 6, 4, 16}), v = c.weight(f32, {1, 6, 4, 11});
    const Value gate = c.weight(f32, {1, 6, 4, 16}, uniform(0, 1));
    const Value slot = c.input(i32, {1}, counting(2)), states = c.state(f32, {3, 4, 16, 11});
    const auto run = [&](int begin, int end, const Value& state) {
        const auto part = [&](const Value& x) { return slice(x, 1, begin, end); };
        return gated_linear_attention(part(q), part(q), part(v), part(gate), state);
    };
    const Value old = get_rows(states, slot), kept = set_rows(states, slot, run(0, 2, old).state);
    const Value whole = slice(run(0, 6, old).y, 1, 2, 6), rest = run(2, 6, get_rows(kept, slot)).y;
    CHECK(difference(c.reference(rest), c.reference(whole), 1e-6) == "");
    c.check_on_host({rest});
}

TEST_CASE("scans as GPUs run them", "[.][slow][recurrent]") {
    const std::int64_t width = GENERATE(64, 21);
    Case c;
    const ScanSizes s{2, c.symbol("tokens", {1, 35, 0}), 4, width, 19};
    c.check(all_scans(c, s), {.own = width == 21, .gpu = width == 64, .small_gpu = width == 21});
    c.check(causal_conv(c, s, width, 3), {.own = false, .small_gpu = true});
}

TEST_CASE("scans of 16-bit operands and states", "[.][slow][recurrent]") {
    Case c;
    const ScanSizes s{2, c.symbol("tokens", {1, 18}), 2, 128, 8, f16, bf16};
    c.check(all_scans(c, s));
    c.check(causal_conv(c, s, 40, 4));
    c.check({causal_conv(c, s, 7, 1)[0]});
}

TEST_CASE("recurrent ops name what does not suit them", "[recurrent]") {
    Graph g;
    const Value k = g.input("k", f32, {1, 3, 4, 8}), v = g.input("v", f32, {1, 3, 4, 5});
    const Value state = g.input("state", f32, {1, 4, 5, 8}), dt = g.input("dt", f32, {1, 3, 4});
    CHECK_ERROR(GraphError, "the state must be f32[1, 4, 8, 5], not", gated_linear_attention(k, k, v, k, state));
    CHECK_ERROR(GraphError, "the decay must be f32[1, 3, 4, 8], not", rwkv_wkv7(k, k, v, v, k, k, state));
    CHECK_ERROR(GraphError, "the bonus must be f32[4, 8]", rwkv_wkv6(k, k, v, k, k, transpose(state)));
    CHECK_ERROR(GraphError, "into 3 equal groups", ssm_scan(v, dt, dt, slice(k, 2, 0, 3), k, state));
    CHECK_ERROR(GraphError, "must be [sequences, tokens, heads, width]", ssm_scan(dt, dt, dt, k, k, state));
    CHECK_ERROR(GraphError, "the state must be f32[1, 4, 1], not", ssm_conv(dt, g.input("w", f32, {4, 2}), dt));
}

}  // namespace

std::vector<Value> every_recurrence(Case& c) {
    const ScanSizes sizes{1, 3, 2, 16, 3};
    std::vector<Value> outputs = all_scans(c, sizes);
    for (const Value& value : causal_conv(c, sizes, 8, 4)) outputs.push_back(value);
    return outputs;
}

}  // namespace quern::test

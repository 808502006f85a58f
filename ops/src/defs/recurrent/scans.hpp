#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace quern::detail::scans {

enum class Rule : std::uint8_t { mamba, rwkv_6, rwkv_7, gated };

/// The inputs of every scan. The decays are Mamba's dt. After them come Mamba's a or RWKV 6's bonus, which are fixed
/// for all tokens, or RWKV 7's a and b.
enum Input : std::uint8_t { state, values, keys, queries, decays, fixed, recall = fixed, rewrite };

struct Scan {
    std::string_view name;
    Rule rule;
    /// What the API calls each input.
    std::array<std::string_view, 7> roles;

    std::size_t inputs() const { return rule == Rule::gated ? 5 : rule == Rule::rwkv_7 ? 7 : 6; }
    bool is_transposed() const { return rule == Rule::rwkv_6 || rule == Rule::gated; }
    bool is_fixed(std::size_t input) const { return input == fixed && rule != Rule::rwkv_7; }
};

inline constexpr std::array all{
    Scan{"ssm_scan", Rule::mamba, {"the state", "x", "b", "c", "dt", "a"}},
    Scan{"rwkv_wkv6", Rule::rwkv_6, {"the state", "v", "k", "r", "the decay", "the bonus"}},
    Scan{"rwkv_wkv7", Rule::rwkv_7, {"the state", "v", "k", "r", "the decay", "a", "b"}},
    Scan{"gated_linear_attention", Rule::gated, {"the state", "v", "k", "q", "the gate"}},
};

struct ScanAttributes {
    float scale = 1;
    void fields(auto visit) { visit("scale", scale); }
};

}  // namespace quern::detail::scans

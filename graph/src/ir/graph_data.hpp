// A graph as plain data. Passes rewrite copies of it, in which values keep their numbers.
#pragma once

#include "quern/op_registry.hpp"
#include "quern/tensor.hpp"

namespace quern::detail {

struct ValueData {
    enum class Origin : std::uint8_t { computed, input, weight, state };
    TensorType type;
    Origin origin = Origin::computed;
    std::string name{};
    std::optional<Weight> weight{};
    std::optional<Tensor> state{};
    /// Whether its name came from `named`.
    bool watched = false;
};

struct Node {
    const OpDefinition* op = nullptr;
    Attributes attributes{};
    std::vector<int> inputs{};
    std::vector<int> outputs{};
    Location where{};
    /// The ops that it stands for, as "rms_norm+mul".
    std::string label{};
    std::vector<Requirement> requirements{};
    /// False if an app's variant runs it, which knows only the plain op.
    bool fusable = true;
    /// Whether fusion has made or extended it.
    bool fused = false;
};

struct GraphData {
    std::shared_ptr<const OpRegistry> registry;
    /// In the order of their ids.
    std::vector<Symbol> symbols{};
    std::vector<ValueData> values{};
    std::vector<Node> nodes{};

    /// Whether the node is a `cast` to the type that its input has.
    bool is_plain_copy(const Node& node) const;
    /// Replaces a symbol in every shape and attribute.
    void substitute(std::uint64_t symbol, const Size& replacement);
};

void substitute(Attributes& attributes, std::uint64_t symbol, const Size& replacement);

}  // namespace quern::detail

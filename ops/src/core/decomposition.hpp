// What a fused op means: the plain ops that it stands for.
#pragma once

#include "ops/src/core/traits.hpp"
#include "quern/error.hpp"

namespace quern::detail {

using Reference = decltype(OpDefinition::reference);

/// A reference that runs the references of the parts.
Reference reference_of(Decomposition decomposition);
/// For an op that fusion extends: `plain` where its attributes, a Form, say `is_plain()`, and otherwise its parts.
template <class Form>
Reference reference_of(const Reference& plain, Decomposition decomposition) {
    return [plain, fused = reference_of(std::move(decomposition))](const Attributes& attributes, const auto& inputs,
                                                                   auto& outputs) {
        (attributes.as<Form>().is_plain() ? plain : fused)(attributes, inputs, outputs);
    };
}

/// What a decomposition is called on outside a `Graph`. It infers the types of each part, and numbers its outputs.
class PartsBuilder : public Builder {
public:
    explicit PartsBuilder(const OpRegistry& registry) : registry_(registry) {}

    std::vector<Value> apply(std::string_view op, std::vector<Value> inputs, Attributes attributes,
                             Location where) override;
    Value weight(const Weight& /*weight*/) override { throw GraphError("a decomposition has no weights of its own"); }
    Value constant(const std::vector<float>& /*values*/) override {
        throw GraphError("a decomposition has no constants");
    }
    using Builder::make_value;

private:
    /// Returns the numbers of the part's outputs.
    virtual std::vector<int> add_part(const OpDefinition& op, const Attributes& attributes,
                                      const std::vector<int>& inputs, const std::vector<TensorType>& outputs) = 0;

    const OpRegistry& registry_;
};

}  // namespace quern::detail

#include "ops/src/core/decomposition.hpp"

#include <algorithm>
#include <iterator>
#include <numeric>

#include "ops/src/core/definition.hpp"

namespace quern::detail {
namespace {

/// Runs each part as it is added. Values are not rounded to their types on the way.
class HostParts final : public PartsBuilder {
public:
    explicit HostParts(const std::vector<HostArray>& inputs) : PartsBuilder(OpRegistry::standard()), inputs_(inputs) {}

    const HostArray& array(std::size_t number) const {
        return number < inputs_.size() ? inputs_[number] : results_[number - inputs_.size()];
    }

private:
    std::vector<int> add_part(const OpDefinition& op, const Attributes& attributes, const std::vector<int>& inputs,
                              const std::vector<TensorType>& outputs) override {
        std::vector<HostArray> operands(inputs.size()), results;
        std::ranges::transform(inputs, operands.begin(), [&](int input) { return array(input); });
        for (const TensorType& output : outputs) {
            const Extents shape = evaluate(output.shape, {});
            results.push_back({output.type, shape, std::vector<double>(count_of(shape))});
        }
        op.reference(attributes, operands, results);
        std::vector<int> numbers(results.size());
        std::iota(numbers.begin(), numbers.end(), static_cast<int>(inputs_.size() + results_.size()));
        std::ranges::move(results, std::back_inserter(results_));
        return numbers;
    }

    const std::vector<HostArray>& inputs_;
    std::vector<HostArray> results_;
};

}  // namespace

std::vector<Value> PartsBuilder::apply(std::string_view op, std::vector<Value> inputs, Attributes attributes,
                                       Location /*where*/) {
    Inference call{attributes, {}};
    std::vector<int> numbers;
    for (const Value& input : inputs) call.inputs.push_back(input.tensor_type()), numbers.push_back(input.index());
    const std::vector<TensorType> types = registry_[op].infer(call);
    std::vector<Value> outputs;
    for (const int number : add_part(registry_[op], attributes, numbers, types))
        outputs.push_back(make_value(number, types[outputs.size()]));
    return outputs;
}

Reference reference_of(Decomposition decomposition) {
    return [decomposition = std::move(decomposition)](
               const Attributes& attributes, const std::vector<HostArray>& inputs, std::vector<HostArray>& outputs) {
        HostParts parts(inputs);
        std::vector<Value> values;
        values.reserve(inputs.size());
        for (const HostArray& input : inputs)
            values.push_back(parts.make_value(static_cast<int>(values.size()), {input.type, to_shape(input.shape)}));
        for (std::size_t i = 0; const Value& result : decomposition(attributes, values))
            outputs[i++].values = parts.array(result.index()).values;
    };
}

}  // namespace quern::detail

#include "tests/graph/gradients/cases.hpp"

#include <algorithm>

#include "graph/src/ir/gradients.hpp"
#include "ops/src/core/definition.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/compare.hpp"

namespace quern::test {

Value GradientCase::operator()(const Shape& shape, const Fill& fill) {
    return parameters_.emplace_back(given(f32, shape, fill));
}

Value GradientCase::given(Type type, const Shape& shape, const Fill& fill) {
    return inputs_.emplace_back(device_case.input(type, shape, fill), fill).first;
}

void GradientCase::differentiate(const Value& result) {
    const Value loss = sum(result * given(f32, result.shape()), {.axis = all_axes});
    forward_ = detail::data_of(device_case.graph);
    gradients = quern::gradients(loss, parameters_);
}

void GradientCase::check_differences() const {
    constexpr double step = 1e-6;
    std::mt19937 random(1);
    for (const std::int64_t size : {n.min(), n.max()}) {
        const std::vector<detail::Binding> bindings{{detail::symbols_in(n)[0].id, size}};
        std::map<int, HostArray> data;
        for (const auto& [input, fill] : inputs_) {
            HostArray& array = data[input.index()] = {input.type(), detail::evaluate(input.shape(), bindings)};
            for (Spot spot{0, bindings, random}; spot.index < detail::count_of(array.shape); ++spot.index)
                array.values.push_back(fill(spot));
        }
        const auto values = detail::interpret(detail::data_of(device_case.graph), data, bindings);
        for (std::size_t i = 0; i < parameters_.size(); ++i) {
            std::vector<double> slopes;
            for (double& value : data[parameters_[i].index()].values) {
                const auto loss_at = [&, middle = value](double offset) {
                    value = middle + offset;
                    const double loss = detail::interpret(forward_, data, bindings).back().values[0];
                    value = middle;
                    return loss;
                };
                slopes.push_back((loss_at(step) - loss_at(-step)) / (2 * step));
            }
            INFO("parameter " << i << ", n = " << size);
            REQUIRE(gradients[i].tensor_type() == parameters_[i].tensor_type());
            CHECK(difference(values[gradients[i].index()].values, slopes, 1e-6) == "");
        }
    }
}

std::set<std::string> GradientCase::forward_ops() const {
    const std::vector<bool> varies = detail::varying_values(forward_, parameters_);
    std::set<std::string> names;
    for (const detail::Node& node : forward_.nodes)
        if (std::ranges::any_of(node.inputs, [&](int input) { return varies[input]; })) names.insert(node.op->name);
    return names;
}

}  // namespace quern::test

// Ops that tests add, as an app would.
#pragma once

#include <algorithm>

#include "quern/op_registry.hpp"

namespace quern::test {

/// The standard ops and this one. Without `infer`, its outputs have the types of its inputs.
inline OpRegistry with_own_op(OpDefinition op) {
    if (!op.infer) op.infer = [](Inference& call) { return call.inputs; };
    OpRegistry registry = OpRegistry::standard();
    registry.add(std::move(op));
    return registry;
}

/// With the op "call", which runs on the host: it passes its input through `change`, value by value.
inline OpRegistry with_host_call(const std::function<double(double)>& change) {
    const auto reference = [=](const Attributes&, const std::vector<HostArray>& x, std::vector<HostArray>& y) {
        std::ranges::transform(x[0].values, y[0].values.begin(), change);
    };
    return with_own_op({.name = "call", .reference = reference});
}

inline Value host_call(const Value& x) { return x.builder().apply("call", {x})[0]; }

}  // namespace quern::test

#include "graph/src/distributed/stage.hpp"

namespace quern::detail {

void LocalStage::begin(const Order& order, const std::atomic<bool>* cancelled) {
    for (const auto& [value, bytes] : order.inputs) plan_->write_input(value, *bytes);
    plan_->scheduler().begin(order.bindings, cancelled);
    // The host may turn to other stages before it waits for this one.
    plan_->scheduler().flush();
}

HostValues LocalStage::finish(const Order& order) {
    plan_->scheduler().finish();
    HostValues outputs;
    for (const int value : order.wanted) {
        const TensorType& type = plan_->type_of(value);
        const std::int64_t count = evaluate(type.count(), order.bindings);
        const auto bytes = std::make_shared<std::vector<std::byte>>(bytes_of(type.type, count));
        plan_->read_output(value, count, *bytes);
        outputs[value] = bytes;
    }
    return outputs;
}

}  // namespace quern::detail

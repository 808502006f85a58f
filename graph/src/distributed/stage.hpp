#pragma once

#include "graph/src/run/device_plan.hpp"

namespace quern::detail {

/// The stored bytes of values that are on the host, by their numbers. They are never changed, only replaced.
using HostValues = std::map<int, std::shared_ptr<const std::vector<std::byte>>>;

/// One run of one stage.
struct Order {
    std::vector<Binding> bindings;
    /// The inputs that it does not have yet.
    HostValues inputs{};
    /// The outputs to bring to the host.
    std::vector<int> wanted{};
};

/// A piece of a graph that is ready to run, in this process or in another.
class Stage {
public:
    Stage() = default;
    Stage(const Stage&) = delete;
    Stage& operator=(const Stage&) = delete;
    virtual ~Stage() = default;

    /// Sets it to work. Unless this throws, `finish` must follow.
    virtual void begin(const Order& order, const std::atomic<bool>* cancelled) = 0;
    virtual HostValues finish(const Order& order) = 0;
    virtual std::string explain() const = 0;
    /// Null if it is in another process.
    virtual DevicePlan* local() const { return nullptr; }
};

class LocalStage final : public Stage {
public:
    explicit LocalStage(std::unique_ptr<DevicePlan> plan) : plan_(std::move(plan)) {}

    void begin(const Order& order, const std::atomic<bool>* cancelled) override;
    HostValues finish(const Order& order) override;
    std::string explain() const override { return plan_->explain(); }
    DevicePlan* local() const override { return plan_.get(); }

private:
    std::unique_ptr<DevicePlan> plan_;
};

}  // namespace quern::detail

#include "tests/support/device.hpp"

namespace quern::test {

const Device& device() {
    // Never destroyed, since a driver may shut down before static destructors run.
    static const auto* const best = new Device(Device::best({.cache_directory = ""}));
    return *best;
}

std::string quickly_opened_device() {
    if (is_gpu())
        for (const Device& other : Device::all({.cache_directory = ""}))
            if (other.capabilities().kind == DeviceKind::cpu) return other.name();
    return device().name();
}

bool is_gpu() {
    const Capabilities& own = device().capabilities();
    return (own.kind == DeviceKind::discrete_gpu || own.kind == DeviceKind::integrated_gpu) &&
           own.platform != "Oclgrind";
}

Warnings::Warnings() {
    set_log_handler([this](LogLevel level, std::string_view message) {
        if (level >= LogLevel::warning) text_.append(message).push_back('\n');
    });
}

Warnings::~Warnings() { set_log_handler({}); }

}  // namespace quern::test

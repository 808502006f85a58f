// The device under test, and what the library says while it works.
#pragma once

#include <string>
#include <vector>

#include "quern/quern.hpp"

namespace quern::test {

/// `Device::best()`, shared by all tests so that each program is compiled once. It keeps nothing on disk.
const Device& device();

/// The name of a device for tests that open one hundreds of times: a CPU if there is one, since a GPU can take a
/// second.
std::string quickly_opened_device();

/// Whether the device compiles and runs fast enough for every combination of cases. Others get a selection.
bool is_gpu();

/// Runs a plan with these values for one of its inputs, and reads an output.
template <Element T = float>
std::vector<T> result_for(Plan& plan, const Value& input, HostData values, const Value& output) {
    plan.set(input, values);
    plan.run();
    return plan.read<T>(output);
}

/// Gathers the warnings that are logged while it lives.
class Warnings {
public:
    Warnings();
    Warnings(const Warnings&) = delete;
    Warnings& operator=(const Warnings&) = delete;
    ~Warnings();

    /// One on each line.
    const std::string& text() const { return text_; }

private:
    std::string text_;
};

}  // namespace quern::test

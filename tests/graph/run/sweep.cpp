#include "tests/graph/run/sweep.hpp"

#include <climits>

#include "quern/error.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/device.hpp"

namespace quern::test {

SweepReport sweep_failures(Outage outage, const std::function<bool()>& attempt, const std::function<bool()>& recovers) {
    // Whatever is made once and kept, such as programs, is made now.
    REQUIRE(attempt());
    const Warnings unheard;
    SweepReport report;
    for (;; ++report.calls) {
        Driver driver;
        const cl_int status = report.calls % 2 == 0 ? CL_OUT_OF_RESOURCES : CL_OUT_OF_HOST_MEMORY;
        driver.any.fail(status, report.calls, outage == Outage::one_call ? 1 : INT_MAX);
        bool is_sound = true;
        std::string message;
        try {
            is_sound = attempt();
        } catch (const DeviceError& error) {
            message = error.what();
            ++report.errors;
        }
        driver.any.stop_failing();
        const std::string function = driver.refused != nullptr ? driver.refused.load() : "";
        CAPTURE(report.calls, function, message);
        REQUIRE(is_sound);
        REQUIRE(recovers());
        REQUIRE(driver.buffer_references == 0);
        REQUIRE(driver.other_references == 0);
        REQUIRE(driver.mappings == 0);
        if (function.empty()) {
            REQUIRE(message.empty());
            return report;
        }
        report.functions.insert(function);
    }
}

}  // namespace quern::test

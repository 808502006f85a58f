#include "runtime/src/device/quirks.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>

#include "runtime/src/base/text.hpp"
#include "runtime/src/device/identity.hpp"

namespace quern::detail {
namespace {

struct QuirkRow {
    Quirk quirk;
    /// As `driver_of` names it, or the start of such a name.
    std::string_view driver;
    int first_release = 0;
    int last_release = std::numeric_limits<int>::max();
};

constexpr auto quirk_table = std::to_array<QuirkRow>({
    {Quirk::no_vector_broadcast, "adreno e031", 0, 46},
    {Quirk::no_vector_broadcast, "adreno dx", 0, 16},
    {Quirk::no_vector_broadcast, "adreno unnamed"},
    {Quirk::miscompiles_q6_k, "adreno e031", 38, 38},
    {Quirk::miscompiles_q6_k, "adreno e031", 41, 41},
    {Quirk::large_heads_exhaust_compiler, "adreno"},
    {Quirk::no_images_over_sub_buffers, "portable computing language"},
    // These two were seen in 5.0, and not in 3.1 or 7.1.
    {Quirk::no_inline_assembly, "portable computing language", 4, 6},
    {Quirk::miscompiles_barriers, "portable computing language", 4, 6},
});

/// In lower case: an Adreno's line of compilers, or another device's platform. A preferred family does not change it.
std::string driver_of(const Capabilities& device) {
    const std::string& line = device.identity->adreno_compiler.line;
    if (device.identity->adreno == AdrenoGeneration::none) return lower_case(device.platform);
    return "adreno " + (line.empty() ? "unnamed" : lower_case(line));
}

/// That of an Adreno's compiler, or another driver's major version.
int release_of(const Capabilities& device) {
    if (device.identity->adreno != AdrenoGeneration::none) return device.identity->adreno_compiler.release;
    int major = 0;
    std::from_chars(device.driver.data(), device.driver.data() + device.driver.size(), major);
    return major;
}

}  // namespace

bool has_quirk(const Capabilities& device, Quirk quirk) {
    const std::string driver = driver_of(device);
    const int release = release_of(device);
    return std::ranges::any_of(quirk_table, [&](const QuirkRow& row) {
        return row.quirk == quirk && driver.starts_with(row.driver) && release >= row.first_release &&
               release <= row.last_release;
    });
}

}  // namespace quern::detail

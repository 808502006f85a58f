#include "common/file_name.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "common/strings.hpp"

namespace quern::programs {
namespace {

/// Windows finds these in every folder, in any letter case and whatever follows a dot.
bool is_windows_device(std::string_view name) {
    std::string stem = lower_case(name.substr(0, name.find('.')));
    stem.erase(stem.find_last_not_of(' ') + 1);
    if (stem.starts_with("com") || stem.starts_with("lpt")) {
        const std::string number = stem.substr(3);
        return (number.size() == 1 && number[0] >= '0' && number[0] <= '9') || number == "¹" || number == "²" ||
               number == "³";
    }
    constexpr std::array<std::string_view, 6> devices{"con", "prn", "aux", "nul", "conin$", "conout$"};
    return std::ranges::count(devices, stem) != 0;
}

}  // namespace

bool is_file_name(std::string_view name) {
    constexpr std::size_t longest = 255;
    // A colon makes a drive or a stream. Windows drops dots and spaces at the end, and ".." ends in one too.
    return !name.empty() && name.size() <= longest && name.find_first_of(R"(/\:*?"<>|)") == std::string_view::npos &&
           std::ranges::none_of(name, [](unsigned char byte) { return byte < ' '; }) && !name.ends_with('.') &&
           !name.ends_with(' ') && !is_windows_device(name);
}

}  // namespace quern::programs

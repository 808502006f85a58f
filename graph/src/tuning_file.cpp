#include "graph/src/tuning_file.hpp"

#include <charconv>

#include "runtime/src/context.hpp"
#include "runtime/src/fail.hpp"
#include "runtime/src/logging.hpp"
#include "runtime/src/os.hpp"
#include "runtime/src/text.hpp"

namespace quern::detail {
namespace {

constexpr std::string_view first_line = "quern tuning 1\n";

std::optional<Tuning> parse(std::string_view text) {
    if (!text.starts_with(first_line) || !text.ends_with('\n')) return {};
    Tuning tuning;
    for (text.remove_prefix(first_line.size()); !text.empty();) {
        const std::string_view line = text.substr(0, text.find('\n'));
        text.remove_prefix(line.size() + 1);
        std::int64_t value = 0;
        const auto [end, error] = std::from_chars(line.data(), line.data() + line.size(), value);
        if (error != std::errc{} || *end != ' ') return {};
        tuning[std::string(line.substr(end - line.data() + 1))] = value;
    }
    return tuning;
}

}  // namespace

std::filesystem::path tuning_path(const Device& device) {
    const auto& directory = device.context().cache_directory();
    const Capabilities& about = device.capabilities();
    const std::uint64_t identity = hash_of(join({about.platform, about.name, about.driver}, "\n"));
    return directory.empty() ? directory : directory / "tuning" / fmt::format("{:016x}.txt", identity);
}

Tuning load_tuning(const Device& device) {
    const auto text = read_file(tuning_path(device));
    if (!text) return {};
    const auto tuning = parse(*text);
    if (!tuning)
        log(LogLevel::warning, "{} is damaged or from a newer Quern, and is not used", utf8_of(tuning_path(device)));
    return tuning.value_or(Tuning{});
}

void save_tuning(const Device& device, const Tuning& tuning) {
    const auto path = tuning_path(device);
    if (path.empty()) throw FileError("there is no cache folder to keep the tuning in; set QUERN_CACHE_DIR");
    std::string text(first_line);
    for (const auto& [key, value] : tuning) text += fmt::format("{} {}\n", value, key);
    std::error_code reported_by_the_write;
    std::filesystem::create_directories(path.parent_path(), reported_by_the_write);
    write_file(path, text);
}

}  // namespace quern::detail

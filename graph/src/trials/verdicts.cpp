#include "graph/src/trials/verdicts.hpp"

#include <map>

#include "quern/error.hpp"
#include "runtime/src/base/logging.hpp"
#include "runtime/src/base/text.hpp"
#include "runtime/src/device/context.hpp"
#include "runtime/src/os/os.hpp"

namespace quern::detail {
namespace {

constexpr std::string_view agrees = "agrees\n", differs = "differs: ";

struct UnsavedVerdicts {
    std::mutex mutex;
    std::map<std::filesystem::path, std::string> differences;
};

UnsavedVerdicts& unsaved_verdicts() {
    static UnsavedVerdicts verdicts;
    return verdicts;
}

}  // namespace

Verdict::Verdict(const Device& device, const std::string& subject, std::string_view code)
    : heading_(fmt::format("quern verdict 1\n{}\n", subject)),
      on_disk_(!Context::of(device).cache_directory().empty()) {
    const Capabilities& about = device.capabilities();
    const std::string key = join({about.platform, about.name, about.version, about.driver, subject}, "\n").append(code);
    path_ = Context::of(device).cache_directory() / "verdicts" / fmt::format("{:016x}.txt", hash_of(key));
}

std::optional<std::string> Verdict::recall() const {
    const std::string text = on_disk_ ? read_file(path_).value_or("") : "";
    if (text.starts_with(heading_) && text.ends_with('\n')) {
        const std::string_view line = std::string_view(text).substr(heading_.size());
        if (line == agrees) return "";
        if (line.starts_with(differs) && line.size() > differs.size() + 1)
            return std::string(line.substr(differs.size(), line.size() - differs.size() - 1));
    }
    auto& [mutex, differences] = unsaved_verdicts();
    const std::scoped_lock lock(mutex);
    const auto found = differences.find(path_);
    return found == differences.end() ? std::nullopt : std::optional(found->second);
}

void Verdict::keep(const std::string& difference) const {
    if (on_disk_) {
        try {
            std::error_code reported_by_the_write;
            std::filesystem::create_directories(path_.parent_path(), reported_by_the_write);
            return write_file(path_, difference.empty() ? fmt::format("{}{}", heading_, agrees)
                                                        : fmt::format("{}{}{}\n", heading_, differs, difference));
        } catch (const FileError& error) {
            log(LogLevel::info, "a kernel's verdict is not kept: {}", error.what());
        }
    }
    auto& [mutex, differences] = unsaved_verdicts();
    const std::scoped_lock lock(mutex);
    differences[path_] = difference;
}

}  // namespace quern::detail

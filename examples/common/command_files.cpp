#include "common/command_files.hpp"

#include <fmt/core.h>

#include <quern/atomic_file.hpp>

#include "common/command_line.hpp"
#include "common/os.hpp"

namespace quern::programs {
namespace {

namespace fs = std::filesystem;

struct FileUse {
    std::string argument;
    fs::path path;

    std::string describe() const { return fmt::format("{} ({})", text_of(path), argument); }
};

std::vector<FileUse> uses_of(std::span<const FileArgument> arguments, bool outputs) {
    std::vector<FileUse> uses;
    for (const FileArgument& argument : arguments) {
        const std::string& value = *argument.value;
        if (argument.is_output != outputs || value.empty()) continue;
        if (argument.files_of) {
            for (fs::path& path : argument.files_of(value)) uses.push_back({argument.name, std::move(path)});
        } else if (value != standard_stream) {
            uses.push_back({argument.name, path_of(value)});
        }
    }
    return uses;
}

/// Whether writing to `destination` changes `other`, or a file in it. Neither need exist yet.
bool reaches(const fs::path& destination, const fs::path& other) {
    std::error_code unreachable;
    const fs::path place = fs::weakly_canonical(AtomicFile::destination_of(other), unreachable);
    for (fs::path path = fs::weakly_canonical(destination, unreachable); path.has_relative_path();
         path = path.parent_path())
        if (path == place || fs::equivalent(path, other, unreachable)) return true;
    return fs::equivalent(destination, other, unreachable);
}

/// A pipe, a terminal or /dev/null holds nothing that could be lost.
bool keeps_no_bytes(const fs::path& path) {
    std::error_code missing;
    return fs::is_other(path, missing);
}

void check_one_reader(std::span<const FileArgument> arguments) {
    const FileArgument* reader = nullptr;
    for (const FileArgument& argument : arguments) {
        if (argument.is_output || *argument.value != standard_stream) continue;
        if (reader != nullptr)
            throw UsageError(fmt::format("{} and {} cannot both read standard input", reader->name, argument.name));
        reader = &argument;
    }
}

void check_apart(std::span<const FileUse> outputs, std::vector<FileUse> taken) {
    for (const FileUse& output : outputs) {
        const auto refuse = [&](const std::string& victim) {
            throw UsageError(fmt::format("{} would replace {}; give it another name", output.describe(), victim));
        };
        const fs::path destination = AtomicFile::destination_of(output.path);
        for (const FileUse& other : taken)
            if (reaches(destination, other.path)) refuse(other.describe());
        if (is_open_as(stdin, destination)) refuse("the file on standard input");
        // /dev/stdout is no such name, since it is written through the stream.
        if (std::error_code missing; !fs::is_symlink(destination, missing) && is_open_as(stdout, destination))
            refuse("the file that standard output goes to");
        taken.push_back(output);
    }
}

}  // namespace

void check_files(std::span<const FileArgument> arguments) {
    check_one_reader(arguments);
    std::vector<FileUse> outputs = uses_of(arguments, true);
    std::erase_if(outputs, [](const FileUse& output) { return keeps_no_bytes(output.path); });
    if (outputs.empty()) return;
    check_apart(outputs, uses_of(arguments, false));
    // Finding out at the end that one cannot be written would lose the work.
    for (const FileUse& output : outputs) const AtomicFile trial(output.path);
}

}  // namespace quern::programs

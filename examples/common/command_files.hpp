// The one place that keeps a command from writing over what it reads.
#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

namespace quern::programs {

/// In place of a file's name, standard input or output.
constexpr const char* standard_stream = "-";

using Paths = std::vector<std::filesystem::path>;
/// The files that an argument's value stands for, whether or not they exist. A folder stands for all that is in it.
using FilesOf = std::function<Paths(const std::string& value)>;

/// An argument that names files.
struct FileArgument {
    std::string name;
    const std::string* value;
    bool is_output;
    FilesOf files_of;
};

/// Throws a UsageError if an output is an input or another output, under whichever name. The files that standard input
/// and output are redirected to count too. Throws a FileError if an output cannot be written.
void check_files(std::span<const FileArgument> arguments);

}  // namespace quern::programs

#pragma once

#include <filesystem>

#include "models/hub/http.hpp"

namespace quern::llm {

/// Judges a file by its start, in the file that it is given. It throws to end the download, and returns false to be
/// asked again when twice as much has come.
using Inspector = std::function<bool(const std::filesystem::path& partial)>;
/// No inspector is asked again past this, which is GGUF's limit on a header.
constexpr std::int64_t most_inspected_bytes = 64 << 20;

struct Download {
    http::Request request;
    std::int64_t size = 0;
    std::filesystem::path target;
    /// Keeps two processes from writing the same target.
    std::filesystem::path lock;
    /// What progress and errors call the file.
    std::string name;
    /// In lower-case hexadecimal, if it is known.
    std::string sha256{};
    bool shows_progress = true;
    Inspector inspect{};
};

/// Gathers the bytes in TARGET.incomplete, going on from those already there, and renames it once it is whole and
/// has the right digest.
void download(const Download& job);

}  // namespace quern::llm

#pragma once

#include <filesystem>

#include "llm/hub/http.hpp"

namespace quern::llm {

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
};

/// Gathers the bytes in TARGET.incomplete, going on from those already there, and renames it once it is whole and
/// has the right digest.
void download(const Download& job);

}  // namespace quern::llm

#include "common/atomic_file.hpp"

#include <fmt/core.h>

#include <cerrno>
#include <cstring>
#include <quern/error.hpp>
#include <utility>

#include "common/os.hpp"

namespace quern::programs {

namespace fs = std::filesystem;

AtomicFile::AtomicFile(fs::path path) : path_(std::move(path)) {
    std::error_code ignored;
    const fs::file_status status = fs::status(path_, ignored);
    if (fs::is_regular_file(status)) path_ = fs::canonical(path_);  // Writes through a link, and keeps it.
    if (fs::is_regular_file(status) || !fs::exists(status)) {
        temporary_ = fmt::format("{}.{}.part", path_.string(), thread_number());
        file_ = open_nameless(temporary_);
        is_nameless_ = file_ != nullptr;
        if (is_nameless_) return;
    }
    file_ = open_file(temporary_.empty() ? path_ : temporary_, "wb");
    if (file_ == nullptr) fail();
    if (!temporary_.empty()) remove_on_signal(&temporary_);
}

AtomicFile::~AtomicFile() {
    if (file_ != nullptr) std::fclose(file_);
    if (!temporary_.empty()) std::remove(temporary_.c_str());
    remove_on_signal(nullptr);
}

void AtomicFile::write(std::span<const std::byte> bytes) {
    if (std::fwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size()) fail();
}

void AtomicFile::commit() {
    if (is_nameless_) {
        // A link cannot replace a file, as a renaming can.
        std::remove(temporary_.c_str());
        if (!give_name(file_, temporary_)) fail();
    }
    if (std::fclose(std::exchange(file_, nullptr)) != 0) fail();
    if (!temporary_.empty() && std::rename(temporary_.c_str(), path_.c_str()) != 0) fail();
    temporary_.clear();
}

void AtomicFile::fail() const {
    throw FileError(fmt::format("cannot write {}: {}", path_.string(), std::strerror(errno)));
}

}  // namespace quern::programs

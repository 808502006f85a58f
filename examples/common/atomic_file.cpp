#include "common/atomic_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <quern/error.hpp>
#include <utility>

namespace quern::programs {

namespace fs = std::filesystem;

namespace {

std::string name_of_descriptor(int descriptor) { return fmt::format("/proc/self/fd/{}", descriptor); }

/// A file with no name vanishes however the program ends. Null if the file system has none, or it could not be named.
std::FILE* open_nameless([[maybe_unused]] const fs::path& beside) {
#ifdef O_TMPFILE
    const int descriptor = open(fs::absolute(beside).parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    if (descriptor < 0) return nullptr;
    if (access(name_of_descriptor(descriptor).c_str(), F_OK) == 0) return fdopen(descriptor, "wb");
    close(descriptor);
#endif
    return nullptr;
}

/// The temporary file that a signal removes. The programs write one at a time.
std::atomic<const char*> unfinished_file;

void remove_unfinished_and_end(int number) {
    if (const char* path = unfinished_file.load()) unlink(path);
    std::signal(number, SIG_DFL);
    std::raise(number);
}

void remove_on_signal(const fs::path& path) {
    unfinished_file = path.c_str();
    for (const int number : {SIGHUP, SIGINT, SIGTERM})
        if (struct sigaction old{}; sigaction(number, nullptr, &old) == 0 && old.sa_handler != SIG_IGN)
            std::signal(number, remove_unfinished_and_end);
}

}  // namespace

AtomicFile::AtomicFile(fs::path path) : path_(std::move(path)) {
    std::error_code ignored;
    const fs::file_status status = fs::status(path_, ignored);
    if (fs::is_regular_file(status)) path_ = fs::canonical(path_);  // Writes through a link, and keeps it.
    if (fs::is_regular_file(status) || !fs::exists(status)) {
        temporary_ = fmt::format("{}.{}.part", path_.string(), gettid());
        file_ = open_nameless(temporary_);
        is_nameless_ = file_ != nullptr;
        if (is_nameless_) return;
    }
    file_ = std::fopen((temporary_.empty() ? path_ : temporary_).c_str(), "wb");
    if (file_ == nullptr) fail();
    if (!temporary_.empty()) remove_on_signal(temporary_);
}

AtomicFile::~AtomicFile() {
    if (file_ != nullptr) std::fclose(file_);
    if (!temporary_.empty()) std::remove(temporary_.c_str());
    unfinished_file = nullptr;
}

void AtomicFile::write(std::span<const std::byte> bytes) {
    if (std::fwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size()) fail();
}

void AtomicFile::commit() {
    if (is_nameless_) {
        // A link cannot replace a file, as a renaming can.
        std::remove(temporary_.c_str());
        const std::string source = name_of_descriptor(fileno(file_));
        if (linkat(AT_FDCWD, source.c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0) fail();
    }
    if (std::fclose(std::exchange(file_, nullptr)) != 0) fail();
    if (!temporary_.empty() && std::rename(temporary_.c_str(), path_.c_str()) != 0) fail();
    temporary_.clear();
}

void AtomicFile::fail() const {
    throw FileError(fmt::format("cannot write {}: {}", path_.string(), std::strerror(errno)));
}

}  // namespace quern::programs

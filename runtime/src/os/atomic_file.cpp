#include "quern/atomic_file.hpp"

#include <optional>

#include "runtime/src/base/fail.hpp"
#include "runtime/src/os/draft.hpp"
#include "runtime/src/os/os.hpp"

namespace quern {

using namespace detail;

struct AtomicFile::State {
    explicit State(const std::filesystem::path& path) {
        std::error_code error;
        const std::filesystem::file_status status = std::filesystem::status(path, error);
        const bool is_new = status.type() == std::filesystem::file_type::not_found;
        const std::filesystem::path destination = destination_of(path);
        if (is_new && !destination.has_filename()) throw std::system_error(error);
        // Renaming would put a file in the place of a pipe or a device, or take one from under an open stream.
        if (names_a_descriptor(destination)) {
            direct = open_descriptor(destination);
        } else if (is_new || std::filesystem::is_regular_file(status)) {
            draft.emplace(destination, open_nameless_draft(destination));
        } else {
            direct = open_in_place(path);
        }
    }

    std::optional<Draft> draft;
    Stream direct;
};

template <class Action>
void AtomicFile::attempt(Action action) {
    try {
        action();
    } catch (const std::system_error& error) {
        state_.reset();
        fail<FileError>("cannot write {}: {}", utf8_of(path_), error.code().message());
    }
}

AtomicFile::AtomicFile(const std::filesystem::path& path) : path_(path) {
    attempt([&] { state_ = std::make_unique<State>(path); });
}

AtomicFile::~AtomicFile() = default;

void AtomicFile::write(std::span<const std::byte> bytes) {
    attempt([&] {
        require_success(state_ != nullptr, EBADF);
        if (bytes.empty()) return;
        std::FILE* stream = state_->draft ? state_->draft->stream() : state_->direct.get();
        require_success(std::fwrite(bytes.data(), 1, bytes.size(), stream) == bytes.size());
        // A reader may be waiting for it.
        if (state_->direct) require_success(std::fflush(stream) == 0);
    });
}

void AtomicFile::commit(Flush flush) {
    attempt([&] {
        require_success(state_ != nullptr, EBADF);
        if (state_->draft)
            state_->draft->publish(flush);
        else
            require_success(std::fclose(state_->direct.release()) == 0);
        state_.reset();
    });
}

std::filesystem::path AtomicFile::destination_of(const std::filesystem::path& path) {
    // Link by link, since the last may lead to no file yet. Opening a longer chain fails.
    constexpr int most_links = 40;
    std::error_code error;
    std::filesystem::path place = std::filesystem::absolute(path, error);
    for (int links = 0; links <= most_links; ++links) {
        const std::filesystem::path folder = std::filesystem::canonical(place.parent_path(), error);
        if (error) break;
        place = folder / place.filename();
        if (names_a_descriptor(place)) break;
        const std::filesystem::path next = std::filesystem::read_symlink(place, error);
        if (error) break;
        place = folder / next;
    }
    return place;
}

void AtomicFile::remove_drafts() noexcept { Draft::remove_all(); }

}  // namespace quern

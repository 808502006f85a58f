#include "runtime/src/os/draft.hpp"

#include <fmt/core.h>

#include <array>
#include <atomic>
#include <chrono>
#include <mutex>
#include <random>
#include <set>
#include <tuple>

#include "runtime/src/base/checksum.hpp"
#include "runtime/src/os/os.hpp"

namespace quern::detail {
namespace {

// A draft is called .quern-draft-HOST-RANDOM, with 8 and 16 hexadecimal digits.
constexpr std::string_view draft_prefix = ".quern-draft-";
constexpr std::size_t draft_name_size = draft_prefix.size() + 8 + 1 + 16;

std::string this_hosts_draft_prefix() {
    const std::string host = host_name();
    return fmt::format("{}{:08x}-", draft_prefix, crc32_of(std::as_bytes(std::span(host))));
}

std::filesystem::path new_draft_name(const std::filesystem::path& folder) {
    std::random_device random;
    return folder / fmt::format("{}{:08x}{:08x}", this_hosts_draft_prefix(), random(), random());
}

/// A writer holds its draft open. Another host's hold may not show here, so its drafts are also given a day.
void remove_if_abandoned(const std::filesystem::path& draft) {
    std::error_code error;
    const auto written = std::filesystem::last_write_time(draft, error);
    const bool is_old = !error && std::filesystem::file_time_type::clock::now() - written > std::chrono::hours(24);
    remove_unless_held(draft, is_old, utf8_of(draft.filename()).starts_with(this_hosts_draft_prefix()));
}

void remove_abandoned_drafts(const std::filesystem::path& folder) {
    // Such a folder is searched only once, or filling it would take quadratic time.
    constexpr int large_folder = 500;
    static std::mutex mutex;
    static std::set<std::filesystem::path> large_folders;
    if (const std::scoped_lock lock(mutex); large_folders.contains(folder)) return;

    int entries = 0;
    std::error_code unlisted;
    for (std::filesystem::directory_iterator entry(folder, unlisted), end; entry != end; entry.increment(unlisted)) {
        const std::string name = utf8_of(entry->path().filename());
        if (name.starts_with(draft_prefix) && name.size() == draft_name_size) remove_if_abandoned(entry->path());
        ++entries;
    }
    if (const std::scoped_lock lock(mutex); entries > large_folder) large_folders.insert(folder);
}

/// The names that a signal handler removes. A draft that finds no free place is left to the next writer.
std::array<std::atomic<const std::filesystem::path*>, 16> named_drafts;

void exchange_named_draft(const std::filesystem::path* before, const std::filesystem::path* after) {
    for (auto& place : named_drafts)
        if (auto* expected = before; place.compare_exchange_strong(expected, after)) return;
}

std::atomic<bool> drafts_are_being_removed;

}  // namespace

Draft::Draft(std::filesystem::path target, Stream nameless)
    : target_(std::move(target)),
      name_(std::make_unique<std::filesystem::path>(new_draft_name(target_.parent_path()))),
      has_name_(nameless == nullptr),
      stream_(std::move(nameless)) {
    require_writable_if_present(target_);
    remove_abandoned_drafts(target_.parent_path());
    if (has_name_) stream_ = open_named_draft(*name_, target_);
    exchange_named_draft(nullptr, name_.get());
}

Draft::~Draft() {
    stream_.reset();
    if (has_name_) remove_file(*name_);
    exchange_named_draft(name_.get(), nullptr);
    // A handler on another thread may still be reading the name.
    if (drafts_are_being_removed) std::ignore = name_.release();
}

void Draft::publish(Flush flush) {
    require_success(std::fflush(stream()) == 0);
    finish_draft(stream(), target_, flush);
    if (!has_name_) give_name(stream(), *name_);
    has_name_ = true;
    move_draft(std::move(stream_), *name_, target_, flush);
    has_name_ = false;
}

void Draft::remove_all() noexcept {
    drafts_are_being_removed = true;
    for (const auto& place : named_drafts)
        if (const std::filesystem::path* name = place.load()) remove_file(*name);
}

}  // namespace quern::detail

#include "llm/hub/cache.hpp"

#include <fstream>

#include "common/atomic_file.hpp"
#include "common/file_name.hpp"
#include "common/read_file.hpp"
#include "common/trimming.hpp"

namespace quern::llm {

namespace fs = std::filesystem;

bool is_url_word(std::string_view name) {
    constexpr std::string_view allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";
    return !name.empty() && !name.starts_with('.') && name.find_first_not_of(allowed) == std::string_view::npos;
}

bool is_plain_name(std::string_view name) { return is_url_word(name) && programs::is_file_name(name); }

ModelCache::ModelCache(const fs::path& cache, std::string model) {
    if (const std::size_t slash = model.find('/'); slash != std::string::npos) model.replace(slash, 1, "--");
    folder_ = cache / ("models--" + model);
    locks_ = cache / ".locks" / folder_.filename();
}

std::optional<std::string> ModelCache::main_commit() const {
    const fs::path reference = folder_ / "refs" / "main";
    if (!fs::exists(reference)) return std::nullopt;
    const std::string commit(programs::trim(programs::read_file(reference)));
    return is_plain_name(commit) ? std::optional(commit) : std::nullopt;
}

void ModelCache::set_main_commit(const std::string& commit) const {
    if (main_commit() == commit) return;
    fs::create_directories(folder_ / "refs");
    programs::AtomicFile reference(folder_ / "refs" / "main");
    reference.write(commit);
    reference.commit();
}

bool ModelCache::has(const std::string& commit, const std::string& file) const {
    return fs::exists(snapshot(commit) / file);
}

void ModelCache::link(const std::string& commit, const std::string& file, const std::string& etag) const {
    if (has(commit, file)) return;
    const fs::path entry = snapshot(commit) / file;
    fs::create_directories(entry.parent_path());
    if (fs::is_symlink(entry) && !fs::exists(entry)) fs::remove(entry);
    std::error_code error;
    fs::create_symlink(fs::path("../../blobs") / etag, entry, error);
    // Unless another process was quicker, this file system has no links, and the file itself goes in the snapshot.
    if (error && !has(commit, file)) fs::rename(blob(etag), entry);
}

bool ModelCache::is_known_absent(const std::string& commit, const std::string& file) const {
    return fs::exists(folder_ / ".no_exist" / commit / file);
}

void ModelCache::mark_absent(const std::string& commit, const std::string& file) const {
    // The mark only saves a request, so a cache that cannot be written goes without.
    std::error_code ignored;
    fs::create_directories(folder_ / ".no_exist" / commit, ignored);
    const std::ofstream mark(folder_ / ".no_exist" / commit / file);
}

}  // namespace quern::llm

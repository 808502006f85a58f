#include "models/hub/cache.hpp"

#include <algorithm>
#include <fstream>
#include <map>
#include <quern/atomic_file.hpp>

#include "common/model_files.hpp"
#include "common/read_file.hpp"
#include "common/strings.hpp"

namespace quern::llm {

namespace fs = std::filesystem;

bool is_url_word(std::string_view name) {
    constexpr std::string_view allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";
    return !name.empty() && !name.starts_with('.') && name.find_first_not_of(allowed) == std::string_view::npos;
}

bool is_plain_name(std::string_view name) { return is_url_word(name) && programs::is_file_name(name); }

bool is_inner_path(std::string_view path) {
    constexpr std::size_t longest = 1024;
    return path.size() <= longest && std::ranges::all_of(programs::split(path, '/'), programs::is_file_name);
}

ModelCache::ModelCache(const fs::path& cache, const std::string& model)
    : folder_(cache / ("models--" + programs::replaced(model, "/", "--"))),
      locks_(cache / ".locks" / folder_.filename()) {}

std::optional<std::string> ModelCache::main_commit() const {
    const fs::path reference = folder_ / "refs" / "main";
    if (!fs::exists(reference)) return std::nullopt;
    const std::string commit(programs::trim(programs::read_file(reference)));
    return is_plain_name(commit) ? std::optional(commit) : std::nullopt;
}

void ModelCache::set_main_commit(const std::string& commit) const {
    if (main_commit() == commit) return;
    fs::create_directories(folder_ / "refs");
    AtomicFile reference(folder_ / "refs" / "main");
    reference.write(commit);
    reference.commit();
}

std::vector<std::string> ModelCache::commits() const {
    std::multimap<fs::file_time_type, std::string, std::greater<>> by_time;
    std::error_code missing;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder_ / "snapshots", missing))
        by_time.emplace(entry.last_write_time(missing), entry.path().filename());
    std::vector<std::string> names;
    for (const auto& [time, name] : by_time) names.push_back(name);
    return names;
}

std::vector<std::string> ModelCache::files(const std::string& commit) const {
    std::vector<std::string> paths;
    std::error_code missing;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(snapshot(commit), missing))
        if (entry.is_regular_file(missing)) paths.push_back(entry.path().lexically_relative(snapshot(commit)));
    return paths;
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
    fs::create_symlink(blob(etag).lexically_relative(entry.parent_path()), entry, error);
    // Unless another process was quicker, this file system has no links, and the file itself goes in the snapshot.
    if (error && !has(commit, file)) fs::rename(blob(etag), entry);
}

bool ModelCache::is_known_absent(const std::string& commit, const std::string& file) const {
    return fs::exists(folder_ / ".no_exist" / commit / file);
}

void ModelCache::mark_absent(const std::string& commit, const std::string& file) const {
    // The mark only saves a request, so a cache that cannot be written goes without.
    std::error_code ignored;
    const fs::path path = folder_ / ".no_exist" / commit / file;
    fs::create_directories(path.parent_path(), ignored);
    const std::ofstream mark(path);
}

}  // namespace quern::llm

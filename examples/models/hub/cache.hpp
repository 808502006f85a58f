#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace quern::llm {

/// Whether `name` is of letters, digits, '-', '_' and '.', and so is one part of an address as it stands.
bool is_url_word(std::string_view name);
/// Whether it is that, and can only name a file of the folder that it is joined to.
bool is_plain_name(std::string_view name);
/// Whether `path` can only name a file of that folder or of one within it.
bool is_inner_path(std::string_view path);

/// One model's part of the hub's cache, laid out as the Python client does:
///
///     models--OWNER--NAME/blobs/ETAG                the contents
///                         snapshots/COMMIT/FILE     links to blobs
///                         .no_exist/COMMIT/FILE     marks for files that a commit lacks
///                         refs/main                 the last commit that was fetched
class ModelCache {
public:
    ModelCache(const std::filesystem::path& cache, const std::string& model);

    const std::filesystem::path& folder() const { return folder_; }
    std::filesystem::path blob(const std::string& etag) const { return folder_ / "blobs" / etag; }
    std::filesystem::path lock(const std::string& etag) const { return locks_ / (etag + ".lock"); }
    std::filesystem::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }

    std::optional<std::string> main_commit() const;
    void set_main_commit(const std::string& commit) const;
    /// Those with a snapshot, the most recently changed first.
    std::vector<std::string> commits() const;

    /// The paths within a snapshot.
    std::vector<std::string> files(const std::string& commit) const;
    bool has(const std::string& commit, const std::string& file) const;
    void link(const std::string& commit, const std::string& file, const std::string& etag) const;
    bool is_known_absent(const std::string& commit, const std::string& file) const;
    void mark_absent(const std::string& commit, const std::string& file) const;

private:
    std::filesystem::path folder_, locks_;
};

}  // namespace quern::llm

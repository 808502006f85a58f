#pragma once

#include <optional>
#include <string>
#include <vector>

#include "models/hub/cache.hpp"
#include "models/hub/download.hpp"
#include "models/hub/settings.hpp"

namespace quern::llm {

/// A repository's files at one commit. Those whose path is not safe in the cache are left out.
struct Listing {
    std::string commit;
    std::vector<std::string> files;
};

/// Throws a DownloadError unless `json` is the hub's description of a model.
Listing parse_listing(std::string_view json);

/// The requests to one model on the hub. Failures are DownloadErrors, and FileErrors in the cache.
class Repository {
public:
    Repository(std::string name, HubSettings settings);

    /// The newest commit, if it has that file.
    std::optional<std::string> latest_commit_with(const std::string& file) const;
    /// The newest commit's files.
    Listing list() const;
    /// Puts the file in the commit's snapshot, unless it is there. False if the commit has no such file.
    bool fetch(const std::string& commit, const std::string& file, const Inspector& inspect = {}) const;

private:
    http::Request request_for(const std::string& revision, const std::string& file) const;
    void check(const http::Response& response, const std::string& subject) const;

    std::string name_;
    HubSettings settings_;
    ModelCache cache_;
};

}  // namespace quern::llm

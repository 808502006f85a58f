#include "models/hub/repository.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "common/json_file.hpp"
#include "common/strings.hpp"

namespace quern::llm {
namespace {

constexpr const char* listing_subject = "the list of its files";
constexpr std::size_t most_listing_bytes = 16 << 20;

/// For a file that lies on another host, the hub describes it in x-linked headers.
std::string file_header(const http::Response& response, const std::string& linked, const std::string& plain) {
    return response.headers.contains(linked) || !response.location.empty() ? response.header(linked)
                                                                           : response.header(plain);
}

}  // namespace

Listing parse_listing(std::string_view json) {
    Listing listing;
    try {
        programs::check_json_limits(json, listing_subject);
        const auto model = nlohmann::json::parse(json);
        listing.commit = model.at("sha").get<std::string>();
        for (const auto& sibling : model.at("siblings"))
            if (auto file = sibling.at("rfilename").get<std::string>(); is_inner_path(file))
                listing.files.push_back(std::move(file));
    } catch (const nlohmann::json::exception& error) {
        throw DownloadError(fmt::format("{} is malformed: {}", listing_subject, error.what()));
    } catch (const FileError& past_a_limit) {
        throw DownloadError(past_a_limit.what());
    }
    if (!is_plain_name(listing.commit)) throw DownloadError(fmt::format("{} names no commit", listing_subject));
    return listing;
}

Repository::Repository(std::string name, HubSettings settings)
    : name_(std::move(name)), settings_(std::move(settings)), cache_(settings_.cache, name_) {}

std::optional<std::string> Repository::latest_commit_with(const std::string& file) const {
    const http::Response response = http::head(request_for("main", file));
    if (response.status == 404) return std::nullopt;
    check(response, file);
    std::string commit = response.header("x-repo-commit");
    if (!is_plain_name(commit))
        throw DownloadError(fmt::format("{} named no commit, so it is not a hub", settings_.endpoint));
    return commit;
}

Listing Repository::list() const {
    std::string json;
    const auto receive = [&](const http::Response&, std::string_view bytes) {
        if (json.size() + bytes.size() > most_listing_bytes)
            throw DownloadError(
                fmt::format("{} has more than {} bytes, which is Quern's limit", listing_subject, most_listing_bytes));
        json += bytes;
    };
    const std::string url = fmt::format("{}/api/models/{}/revision/main", settings_.endpoint, name_);
    check(http::get({.url = url, .token = settings_.token, .patience = settings_.patience}, receive), listing_subject);
    return parse_listing(json);
}

bool Repository::fetch(const std::string& commit, const std::string& file, const Inspector& inspect) const {
    if (cache_.has(commit, file)) return true;
    if (cache_.is_known_absent(commit, file)) return false;

    const http::Request request = request_for(commit, file);
    const http::Response response = http::head(request);
    if (response.status == 404) {
        // A mirror may lack a file that exists, and only the hub's own answer names the commit.
        if (response.header("x-repo-commit") == commit) cache_.mark_absent(commit, file);
        return false;
    }
    check(response, file);

    std::string etag = file_header(response, "x-linked-etag", "etag");
    if (etag.starts_with("W/")) etag.erase(0, 2);
    std::erase(etag, '"');
    const std::string length = file_header(response, "x-linked-size", "content-length");
    const auto size = programs::parse_integer<std::int64_t>(length).value_or(-1);
    if (!is_plain_name(etag) || size < 0)
        throw DownloadError(fmt::format("the hub gave no usable ETag and size for {}", file));

    // The linked ETag of a file in LFS is its SHA-256. That of another file is git's name for it, which is shorter.
    const bool is_digest = response.headers.contains("x-linked-etag") && etag.size() == 64 &&
                           etag.find_first_not_of("0123456789abcdef") == std::string::npos;
    download({.request = request,
              .size = size,
              .target = cache_.blob(etag),
              .lock = cache_.lock(etag),
              .name = file,
              .sha256 = is_digest ? etag : "",
              .shows_progress = settings_.shows_progress,
              .inspect = inspect});
    cache_.link(commit, file, etag);
    return true;
}

http::Request Repository::request_for(const std::string& revision, const std::string& file) const {
    return {.url = fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, name_, revision, http::escaped_path(file)),
            .token = settings_.token,
            .patience = settings_.patience};
}

void Repository::check(const http::Response& response, const std::string& subject) const {
    if (response.status == 401 || response.status == 403) {
        throw DownloadError(
            fmt::format("the hub refused {} ({}); check the name, and {}", subject, response.status,
                        settings_.token.empty()
                            ? "if the model is private or gated, set HF_TOKEN and not HF_HUB_DISABLE_IMPLICIT_TOKEN"
                            : "that your token, from HF_TOKEN or a login, is valid and may read the model"));
    }
    if (response.status == 404) throw DownloadError("the hub has no such model");
    if (response.status >= 400) throw DownloadError(fmt::format("the hub {}", response.refusal_of(subject)));
}

}  // namespace quern::llm

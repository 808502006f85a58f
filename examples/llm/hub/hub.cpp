#include "llm/hub/hub.hpp"

#include <fmt/core.h>

#include <charconv>
#include <nlohmann/json.hpp>
#include <set>

#include "common/json_file.hpp"
#include "common/model_files.hpp"
#include "llm/hub/cache.hpp"
#include "llm/hub/download.hpp"

namespace quern::llm {
namespace {

namespace fs = std::filesystem;

bool is_model_name(std::string_view name) {
    if (name.ends_with(".gguf") || name.ends_with(".safetensors")) return false;
    const std::size_t slash = name.find('/');
    return is_url_word(name.substr(0, slash)) &&
           (slash == std::string_view::npos || is_url_word(name.substr(slash + 1)));
}

std::set<std::string> shards_in(const fs::path& index) {
    std::set<std::string> shards;
    try {
        const auto contents = nlohmann::json::parse(programs::read_json_text(index));
        for (const auto& shard : contents.at("weight_map")) shards.insert(shard.get<std::string>());
    } catch (const nlohmann::json::exception& error) {
        throw FileError(fmt::format("{}: it is malformed: {}", index.string(), error.what()));
    }
    for (const std::string& shard : shards) {
        if (!is_plain_name(shard))
            throw FileError(fmt::format("{}: '{}' is not a plain file name", index.string(), shard));
    }
    return shards;
}

/// Calls `obtain`, which says whether the file is now in `snapshot`, for each file of these parts. Returns the first
/// that is needed and was not to be had.
std::optional<std::string> gather(ModelParts parts, const fs::path& snapshot,
                                  const std::function<bool(const std::string&)>& obtain) {
    if (!obtain("config.json")) return "config.json";
    if (parts.tokenizer) {
        if (!obtain("tokenizer.json")) return "tokenizer.json";
        for (const char* file : {"tokenizer_config.json", "generation_config.json", "chat_template.jinja"})
            obtain(file);
    }
    if (parts.weights && !obtain("model.safetensors")) {
        if (!obtain("model.safetensors.index.json")) return "model.safetensors";
        for (const std::string& shard : shards_in(snapshot / "model.safetensors.index.json")) {
            if (!obtain(shard)) return shard;
        }
    }
    return std::nullopt;
}

/// A model on the hub, with its copy in the cache.
class Repository {
public:
    Repository(const std::string& name, const HubSettings& settings)
        : name_(name), settings_(settings), cache_(settings.cache, name) {}

    std::optional<fs::path> cached(ModelParts parts) const {
        const auto commit = cache_.main_commit();
        if (!commit) return std::nullopt;
        const auto lacking =
            gather(parts, cache_.snapshot(*commit), [&](const std::string& file) { return cache_.has(*commit, file); });
        return lacking ? std::nullopt : std::optional(cache_.snapshot(*commit));
    }

    /// Whether the cached copy has its chat template, or is known to have none.
    bool knows_tokenizer_config() const {
        const auto commit = cache_.main_commit();
        return commit && (cache_.has(*commit, "tokenizer_config.json") ||
                          cache_.is_known_absent(*commit, "tokenizer_config.json"));
    }

    fs::path update(ModelParts parts) const {
        // All files come from one commit, even if the model changes meanwhile.
        const std::string commit = latest_commit();
        const auto lacking =
            gather(parts, cache_.snapshot(commit), [&](const std::string& file) { return fetch(commit, file); });
        if (lacking) throw DownloadError(fmt::format("it has no {}", *lacking));
        // Only now, so that an interrupted update leaves the older copy in use.
        cache_.set_main_commit(commit);
        return cache_.snapshot(commit);
    }

private:
    http::Request request_for(const std::string& revision, const std::string& file) const {
        return {fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, name_, revision, file), settings_.token};
    }

    static void check(const http::Response& response, const std::string& file) {
        if (response.status == 401 || response.status == 403) {
            throw DownloadError(fmt::format(
                "the hub refused {} ({}); check the name, and set HF_TOKEN if the model is private or gated", file,
                response.status));
        }
        if (response.status == 404)
            throw DownloadError(fmt::format("the hub has no such model, or it has no {}", file));
        if (response.status >= 400) throw DownloadError(fmt::format("the hub {}", response.refusal_of(file)));
    }

    /// For a file that lies on another host, the hub describes it in x-linked headers.
    static std::string file_header(const http::Response& response, const std::string& linked,
                                   const std::string& plain) {
        return response.headers.contains(linked) || !response.location.empty() ? response.header(linked)
                                                                               : response.header(plain);
    }

    std::string latest_commit() const {
        const http::Response response = http::head(request_for("main", "config.json"));
        check(response, "config.json");
        std::string commit = response.header("x-repo-commit");
        if (!is_plain_name(commit))
            throw DownloadError(fmt::format("{} named no commit, so it is not a hub", settings_.endpoint));
        return commit;
    }

    bool fetch(const std::string& commit, const std::string& file) const {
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
        std::int64_t size = -1;
        std::from_chars(length.data(), length.data() + length.size(), size);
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
                  .sha256 = is_digest ? etag : ""});
        cache_.link(commit, file, etag);
        return true;
    }

    std::string name_;
    HubSettings settings_;
    ModelCache cache_;
};

}  // namespace

fs::path fetch_model(const std::string& name, ModelParts parts, const HubSettings& settings) {
    if (!is_model_name(name)) throw FileError(fmt::format("{}: there is no such file or folder", name));
    const Repository repository(name, settings);
    if (settings.offline) {
        if (const auto folder = repository.cached(parts)) return *folder;
        throw DownloadError(
            fmt::format("{} is not in the cache at {}, and HF_HUB_OFFLINE is set", name, settings.cache.string()));
    }
    const auto cached_or_fail = [&]<class Kind>(const Kind& error) {
        const auto folder = repository.cached(parts);
        if (!folder || (parts.tokenizer && !repository.knows_tokenizer_config()))
            throw Kind(fmt::format("{} is not a file or folder, and cannot be downloaded: {}", name, error.what()));
        fmt::print(stderr, "using the cached copy of {}, since {}\n", name, error.what());
        return *folder;
    };
    try {
        return repository.update(parts);
    } catch (const DownloadError& error) {
        return cached_or_fail(error);
    } catch (const FileError& error) {
        return cached_or_fail(error);
    } catch (const fs::filesystem_error& error) {
        return cached_or_fail(
            FileError(fmt::format("cannot write {}: {}", error.path1().string(), error.code().message())));
    }
}

fs::path locate_model(const std::string& model, ModelParts parts) {
    return fs::exists(model) ? fs::path(model) : fetch_model(model, parts, HubSettings::from_environment());
}

programs::Argument declare_model(programs::Command& command, const std::string& names, std::string& target,
                                 const std::string& help) {
    return command.input(names, target, help, programs::files_of_model);
}

}  // namespace quern::llm

#include "models/hub/hub.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <set>

#include "common/model_files.hpp"
#include "models/hub/gguf_choice.hpp"
#include "models/hub/repository.hpp"

namespace quern::llm {
namespace {

namespace fs = std::filesystem;
using programs::GgufName;

struct ModelName {
    std::string repository;
    /// Chooses a GGUF file. "latest", which llama.cpp takes for no tag, is left out.
    std::string tag;
    bool has_tag = false;
};

std::optional<ModelName> parse_model_name(const std::string& text) {
    const std::size_t colon = text.find(':');
    ModelName name{text.substr(0, colon), "", colon != std::string::npos};
    if (name.has_tag && !text.ends_with(":latest")) name.tag = text.substr(colon + 1);
    const std::string_view path = name.repository;
    const std::size_t slash = path.find('/');
    const bool is_name = is_url_word(path.substr(0, slash)) &&
                         (slash == std::string_view::npos || is_url_word(path.substr(slash + 1))) &&
                         !path.ends_with(".gguf") && !path.ends_with(".safetensors");
    return is_name && !name.tag.starts_with('/') ? std::optional(name) : std::nullopt;
}

/// Calls `obtain`, which says whether the file is now in `snapshot`, for each file of these parts but the config.
/// Returns the first that is needed and was not to be had.
std::optional<std::string> gather(const ModelParts& parts, const fs::path& snapshot,
                                  const std::function<bool(const std::string&)>& obtain) {
    if (parts.tokenizer) {
        // First, so that an interrupted download leaves no tokenizer that lacks its chat template or its stops.
        for (const char* file : programs::tokenizer_companions) obtain(file);
        if (!obtain(programs::tokenizer_file)) return programs::tokenizer_file;
    }
    if (!parts.weights || obtain(programs::weights_file)) return std::nullopt;
    if (!obtain(programs::shard_index_file)) return programs::weights_file;
    const fs::path index = snapshot / programs::shard_index_file;
    for (const std::string& shard : programs::shards_in(index)) {
        if (!is_plain_name(shard))
            throw FileError(fmt::format("{}: '{}' is not a plain file name", index.string(), shard));
        if (!obtain(shard)) return shard;
    }
    return std::nullopt;
}

/// The settings of a GGUF file of which only the start has come, with `name` as their source. Empty unless they are all
/// there and sound.
std::optional<Metadata> settings_at_start_of(const fs::path& partial, const std::string& name) {
    std::vector<std::byte> start(std::min<std::size_t>(fs::file_size(partial), most_inspected_bytes));
    std::ifstream(partial, std::ios::binary).read(reinterpret_cast<char*>(start.data()), std::ssize(start));
    // With its count of tensors at zero, the start is a whole file.
    constexpr std::size_t count_at = 8, count_size = 8;
    if (start.size() < count_at + count_size) return std::nullopt;
    std::fill_n(start.begin() + count_at, count_size, std::byte{0});
    try {
        return WeightFile::borrow(start, name).metadata();
    } catch (const FileError&) {
        return std::nullopt;
    }
}

/// The model is there, but Quern cannot run it. No cached copy stands in for it.
class UnsupportedModel : public FileError {
public:
    UnsupportedModel(const ModelName& name, const FileError& cause)
        : FileError(
              fmt::format("{} cannot be run, so its weights are not downloaded: {}", name.repository, cause.what())) {}
};

/// The repository lacks a file that a folder needs.
class IncompleteFolder : public DownloadError {
public:
    using DownloadError::DownloadError;
};

/// One command's wish for a model, and the two places that it can come from.
class ModelSource {
public:
    ModelSource(const ModelName& name, const ModelParts& parts, const fs::path& cache)
        : name_(name), parts_(parts), cache_(cache, name.repository) {}

    std::optional<fs::path> cached_folder() const {
        const auto commit = cache_.main_commit();
        if (name_.has_tag || !commit) return std::nullopt;
        const auto has = [&](const std::string& file) { return cache_.has(*commit, file); };
        const bool is_whole = has(programs::config_file) && !gather(parts_, cache_.snapshot(*commit), has);
        return is_whole ? std::optional(cache_.snapshot(*commit)) : std::nullopt;
    }

    /// Throws a UsageError if it could be one of several.
    std::optional<fs::path> cached_gguf() const {
        const auto [models, paths] = cached_ggufs();
        if (models_named(name_.tag, models).empty()) return std::nullopt;
        return paths.at(choose_gguf(name_.repository, name_.tag, models).stem);
    }

    /// What may stand in for a download that failed.
    std::optional<fs::path> spare() const {
        if (const auto folder = cached_folder())
            return !parts_.tokenizer || knows_tokenizer_config() ? folder : std::nullopt;
        return models_named(name_.tag, cached_ggufs().models).size() == 1 ? cached_gguf() : std::nullopt;
    }

    fs::path download_from(const Repository& repository) const {
        if (name_.has_tag) return download_gguf(repository, repository.list());
        // Repositories of GGUF files often have a config.json too, so only their list tells them from folders.
        std::exception_ptr no_folder;
        try {
            return download_folder(repository);
        } catch (const IncompleteFolder&) {
            no_folder = std::current_exception();
        } catch (const UnsupportedModel&) {
            no_folder = std::current_exception();
        }
        if (const auto listing = list_if_gguf_only(repository)) return download_gguf(repository, *listing);
        std::rethrow_exception(no_folder);
    }

private:
    struct CachedGgufs {
        std::vector<GgufName> models;
        /// By the models' stems.
        std::map<std::string, fs::path> paths;
    };

    /// Files that were fetched at different times may lie in different snapshots.
    CachedGgufs cached_ggufs() const {
        CachedGgufs found;
        if (!parts_.gguf) return found;
        for (const std::string& commit : cache_.commits()) {
            for (const GgufName& model : gguf_models_in(cache_.files(commit))) {
                const std::vector<std::string> files = model.files();
                if (std::ranges::all_of(files, [&](const std::string& file) { return cache_.has(commit, file); }) &&
                    found.paths.emplace(model.stem, cache_.snapshot(commit) / files.front()).second)
                    found.models.push_back(model);
            }
        }
        return found;
    }

    /// Another program may have fetched the tokenizer alone.
    bool knows_tokenizer_config() const {
        const auto commit = cache_.main_commit();
        return commit && (cache_.has(*commit, "tokenizer_config.json") ||
                          cache_.is_known_absent(*commit, "tokenizer_config.json"));
    }

    std::optional<Listing> list_if_gguf_only(const Repository& repository) const try {
        if (!parts_.gguf) return std::nullopt;
        Listing listing = repository.list();
        const bool has_weights = std::ranges::count(listing.files, programs::weights_file) != 0 ||
                                 std::ranges::count(listing.files, programs::shard_index_file) != 0;
        return has_weights || gguf_models_in(listing.files).empty() ? std::nullopt : std::optional(std::move(listing));
    } catch (const DownloadError& error) {
        // A mirror may serve files and no lists. What is wrong with the folder is then the better message.
        fmt::print(stderr, "cannot look for GGUF files in {}: {}\n", name_.repository, error.what());
        return std::nullopt;
    }

    fs::path download_folder(const Repository& repository) const {
        // All files come from one commit, even if the model changes meanwhile.
        const auto commit = repository.latest_commit_with(programs::config_file);
        if (!commit || !repository.fetch(*commit, programs::config_file))
            throw IncompleteFolder(fmt::format("the hub has no such model, or it has no {}", programs::config_file));
        fs::path snapshot = cache_.snapshot(*commit);
        try {
            if (parts_.weights && snapshot != cached_folder()) parts_.check(snapshot);
        } catch (const FileError& error) {
            throw UnsupportedModel(name_, error);
        }
        const auto fetch = [&](const std::string& file) { return repository.fetch(*commit, file); };
        if (const auto lacking = gather(parts_, snapshot, fetch))
            throw IncompleteFolder(fmt::format("it has no {}", *lacking));
        // Only now, so that an interrupted update leaves the older copy in use.
        cache_.set_main_commit(*commit);
        return snapshot;
    }

    fs::path download_gguf(const Repository& repository, const Listing& listing) const {
        const std::vector<GgufName> models = gguf_models_in(listing.files);
        if (models.empty())
            throw programs::UsageError(fmt::format("{} has no GGUF model; leave out the tag", name_.repository));
        const std::vector<std::string> files = choose_gguf(name_.repository, name_.tag, models).files();
        const std::set<std::string> listed(listing.files.begin(), listing.files.end());
        for (const std::string& file : files)
            if (!listed.contains(file)) throw DownloadError(fmt::format("it has no {}", file));

        const Inspector check_start = [&](const fs::path& partial) {
            const std::optional<Metadata> settings = settings_at_start_of(partial, files.front());
            try {
                if (settings) check_settings(*settings);
            } catch (const FileError& error) {
                throw UnsupportedModel(name_, error);
            }
            return settings.has_value();
        };
        for (const std::string& file : files) {
            const bool has_settings = parts_.weights && file == files.front();
            if (!repository.fetch(listing.commit, file, has_settings ? check_start : Inspector()))
                throw DownloadError(fmt::format("it has no {}", file));
        }
        // A folder that the cache holds of an older commit must stay in use.
        if (const auto older = cache_.main_commit(); !older || !cache_.has(*older, programs::config_file))
            cache_.set_main_commit(listing.commit);
        return cache_.snapshot(listing.commit) / files.front();
    }

    const ModelName& name_;
    const ModelParts& parts_;
    ModelCache cache_;
};

/// The whole cache of a Hugging Face name, since it is not known beforehand which of it will be read.
programs::Paths files_of_any_model(const std::string& model) {
    const auto name = parse_model_name(model);
    if (std::error_code missing; !name || fs::exists(model, missing)) return programs::files_of_model(model);
    const ModelCache cache(HubSettings::from_environment().cache, name->repository);
    programs::Paths files{cache.folder()};
    for (const std::string& commit : cache.commits())
        for (const std::string& file : cache.files(commit)) files.push_back(cache.snapshot(commit) / file);
    return files;
}

}  // namespace

fs::path fetch_model(const std::string& name, const ModelParts& parts, HubSettings settings) {
    const auto parsed = parse_model_name(name);
    if (!parsed) throw FileError(fmt::format("{}: there is no such file or folder", name));
    if (parsed->has_tag && !parts.gguf)
        throw programs::UsageError(fmt::format("{}: a tag chooses a GGUF file, and this program reads none", name));
    const ModelSource source(*parsed, parts, settings.cache);
    if (settings.offline) {
        if (const auto folder = source.cached_folder()) return *folder;
        if (const auto file = source.cached_gguf()) {
            fmt::print(stderr, "using {} from the cache\n", file->filename().string());
            return *file;
        }
        throw DownloadError(
            fmt::format("{} is not in the cache at {}, and HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE is set", name,
                        settings.cache.string()));
    }

    const std::optional<fs::path> spare = source.spare();
    // Nobody wants to wait long for a model that is here.
    if (spare) settings.patience.most_waiting = std::chrono::seconds(3);
    const auto spare_or_fail = [&]<class Kind>(const Kind& error) {
        if (!spare)
            throw Kind(fmt::format("{} is not a file or folder, and cannot be downloaded: {}", name, error.what()));
        fmt::print(stderr, "using the cached copy of {}, since {}\n",
                   fs::is_directory(*spare) ? name : spare->filename().string(), error.what());
        return *spare;
    };
    try {
        return source.download_from(Repository(parsed->repository, settings));
    } catch (const UnsupportedModel&) {
        throw;
    } catch (const DownloadError& error) {
        return spare_or_fail(error);
    } catch (const FileError& error) {
        return spare_or_fail(error);
    } catch (const fs::filesystem_error& error) {
        return spare_or_fail(
            FileError(fmt::format("cannot write {}: {}", error.path1().string(), error.code().message())));
    }
}

fs::path locate_model(const std::string& model, const ModelParts& parts) {
    return fs::exists(model) ? fs::path(model) : fetch_model(model, parts, HubSettings::from_environment());
}

programs::Argument declare_model(programs::Command& command, const std::string& names, std::string& target,
                                 const std::string& help) {
    return command.input(names, target, help, files_of_any_model);
}

}  // namespace quern::llm

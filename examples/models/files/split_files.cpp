#include "models/files/split_files.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "common/model_files.hpp"
#include "common/os.hpp"
#include "models/files/settings.hpp"
#include "quern/error.hpp"

namespace quern::llm {
namespace {

namespace fs = std::filesystem;

std::vector<WeightFile> open_parts(const std::vector<fs::path>& paths) {
    for (std::size_t i = 0; i < paths.size(); ++i) {
        if (!fs::exists(paths[i]))
            throw FileError(fmt::format("{} is missing; it is part {} of {}", paths[i].string(), i + 1, paths.size()));
    }
    std::vector<WeightFile> parts;
    std::ranges::transform(paths, std::back_inserter(parts), WeightFile::open);
    return parts;
}

}  // namespace

WeightFile open_gguf(const fs::path& path) {
    WeightFile file = WeightFile::open(path);
    if (!file.format().starts_with("GGUF"))
        throw FileError(
            fmt::format("{} holds weights alone; give the folder that has it and config.json", file.name()));
    const Settings split(file.metadata(), "split.");
    // llama-gguf-split leaves a count of zero in a file that it has merged.
    const auto parts = split.get_or<std::int64_t>("count", 0);
    if (parts <= 1) return file;
    if (parts > 99999) split.refuse("count", "must have at most five digits");

    const auto ending = [&](std::int64_t part) { return fmt::format("-{:05}-of-{:05}.gguf", part + 1, parts); };
    const std::string name = path.string(), own_ending = ending(split.get_or<std::int64_t>("no", 0) % parts);
    if (!name.ends_with(own_ending)) {
        throw FileError(fmt::format("{} is one of {} parts, and its name must end in {} for the others to be found",
                                    name, parts, own_ending));
    }
    std::vector<fs::path> paths(parts);
    // From the native name, which on Windows is wide. The ending is ASCII, so it is as long there.
    const fs::path start = path.native().substr(0, path.native().size() - own_ending.size());
    for (std::int64_t part = 0; part < parts; ++part) (paths[part] = start) += ending(part);
    const std::vector<WeightFile> files = open_parts(paths);
    for (std::int64_t part = 0; part < parts; ++part) {
        const Settings own(files[part].metadata(), "split.");
        if (own.get_or<std::int64_t>("no", -1) != part) own.refuse("no", fmt::format("its name calls for {}", part));
    }
    WeightFile whole = WeightFile::joined(files.front().metadata(), files);
    const auto tensors = std::ssize(whole.names());
    if (split.get_or<std::int64_t>("tensors.count", tensors) != tensors)
        split.refuse("tensors.count", fmt::format("its parts hold {}; they may come from different files", tensors));
    return whole;
}

WeightFile open_safetensors(const fs::path& folder) {
    const fs::path whole = folder / "model.safetensors", index_path = folder / "model.safetensors.index.json";
    if (fs::exists(whole)) return WeightFile::open(whole);
    if (!fs::exists(index_path)) {
        throw FileError(fmt::format("{} has neither model.safetensors nor model.safetensors.index.json{}",
                                    folder.string(),
                                    fs::exists(folder / "pytorch_model.bin") ? "; convert pytorch_model.bin" : ""));
    }

    const Metadata index = read_config_json(index_path);
    std::set<fs::path> shards;
    for (const auto& entry : index.items()) {
        if (!entry.first.starts_with("weight_map.")) continue;
        const auto shard = index.get<std::string>(entry.first);
        if (!programs::is_file_name(shard))
            throw FileError(fmt::format("{} names '{}', which is not a file of its folder", index.source(), shard));
        shards.insert(folder / programs::path_of(shard));
    }
    if (shards.empty()) throw FileError(fmt::format("{} has no weight_map", index.source()));
    return WeightFile::joined(Metadata(folder.string(), {}), open_parts({shards.begin(), shards.end()}));
}

}  // namespace quern::llm

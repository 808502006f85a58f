#include "common/model_files.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <quern/error.hpp>

#include "common/json_file.hpp"
#include "common/os.hpp"
#include "common/strings.hpp"

namespace quern::programs {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view gguf_extension = ".gguf";

/// Quern does not read these, but the folder is no model to other programs without them.
constexpr std::array files_for_other_programs{"pytorch_model.bin", "tokenizer.model", "vocab.json", "merges.txt",
                                              "normalizer.json"};

std::string part_ending(int part, int parts) { return fmt::format("-{:05}-of-{:05}", part, parts); }

std::vector<fs::path> files_of_folder(const fs::path& folder) {
    std::vector<fs::path> files;
    for (const char* name : {config_file, tokenizer_file, weights_file, shard_index_file})
        files.push_back(folder / name);
    for (const char* name : tokenizer_companions) files.push_back(folder / name);
    for (const char* name : files_for_other_programs) files.push_back(folder / name);
    try {
        for (const std::string& shard : shards_in(folder / shard_index_file)) files.push_back(folder / path_of(shard));
    } catch (const FileError&) {
        // Without a sound index no shard is read. Whether that is a fault is for the loader to say.
        return files;
    }
    return files;
}

/// Windows finds these in every folder, in any letter case and whatever follows a dot.
bool is_windows_device(std::string_view name) {
    std::string stem = lower_case(name.substr(0, name.find('.')));
    stem.erase(stem.find_last_not_of(' ') + 1);
    if (stem.starts_with("com") || stem.starts_with("lpt")) {
        const std::string number = stem.substr(3);
        return (number.size() == 1 && number[0] >= '0' && number[0] <= '9') || number == "¹" || number == "²" ||
               number == "³";
    }
    constexpr std::array<std::string_view, 6> devices{"con", "prn", "aux", "nul", "conin$", "conout$"};
    return std::ranges::count(devices, stem) != 0;
}

}  // namespace

std::set<std::string> shards_in(const fs::path& index) {
    std::set<std::string> shards;
    try {
        const auto contents = nlohmann::json::parse(read_json_text(index));
        for (const auto& shard : contents.at("weight_map")) shards.insert(shard.get<std::string>());
    } catch (const nlohmann::json::exception& error) {
        throw FileError(fmt::format("{}: it is malformed: {}", text_of(index), error.what()));
    }
    return shards;
}

GgufName::GgufName(const std::string& name) : stem(name) {
    if (stem.ends_with(gguf_extension)) stem.resize(stem.size() - gguf_extension.size());
    constexpr std::size_t digits = 5, ending_size = std::string_view("-00001-of-00002").size();
    if (stem.size() < ending_size) return;
    const int part = parse_integer<int>(stem.substr(stem.size() - ending_size + 1, digits)).value_or(0);
    const int count = parse_integer<int>(stem.substr(stem.size() - digits)).value_or(0);
    if (part < 1 || part > count || !stem.ends_with(part_ending(part, count))) return;
    stem.resize(stem.size() - ending_size);
    parts = count;
}

std::vector<std::string> GgufName::files() const {
    if (parts == 0) return {fmt::format("{}{}", stem, gguf_extension)};
    std::vector<std::string> names;
    for (int part = 1; part <= parts; ++part)
        names.push_back(fmt::format("{}{}{}", stem, part_ending(part, parts), gguf_extension));
    return names;
}

std::vector<fs::path> files_of_model(const std::string& path) {
    if (std::error_code missing; fs::is_directory(path_of(path), missing)) return files_of_folder(path_of(path));
    if (!path.ends_with(gguf_extension)) return {path_of(path)};
    std::vector<fs::path> files;
    for (const std::string& name : GgufName(path).files()) files.push_back(path_of(name));
    return files;
}

bool is_file_name(std::string_view name) {
    constexpr std::size_t longest = 255;
    // A colon makes a drive or a stream. Windows drops dots and spaces at the end, and ".." ends in one too.
    return !name.empty() && name.size() <= longest && name.find_first_of(R"(/\:*?"<>|)") == std::string_view::npos &&
           std::ranges::none_of(name, [](unsigned char byte) { return byte < ' '; }) && !name.ends_with('.') &&
           !name.ends_with(' ') && !is_windows_device(name);
}

}  // namespace quern::programs

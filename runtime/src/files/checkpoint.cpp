#include "runtime/src/files/checkpoint.hpp"

#include <algorithm>

#include "quern/checkpoint.hpp"
#include "quern/weight_file.hpp"
#include "runtime/src/base/checksum.hpp"
#include "runtime/src/base/fail.hpp"
#include "runtime/src/files/header.hpp"
#include "runtime/src/files/writers.hpp"
#include "runtime/src/formats/shapes.hpp"
#include "runtime/src/os/os.hpp"

namespace quern {

using namespace detail;

namespace {

/// Keys of the metadata that begin so are Quern's, and no notes.
constexpr std::string_view reserved_prefix = "quern.";
constexpr const char* checkpoint_version_key = "quern.checkpoint_version";
/// It covers the names and the meanings of the optimisers' tensors too.
constexpr const char* checkpoint_version = "1";
constexpr const char* checkpoint_checksum_key = "quern.checksum";

/// As docs/training.md defines it, which does not depend on where the tensors lie in the file.
std::string checkpoint_checksum(const Notes& notes, std::vector<Weight> weights) {
    std::string text;
    for (const auto& [key, note] : notes) text.append(key).append(1, '\0').append(note).append(1, '\0');
    std::uint32_t checksum = crc32_of(std::as_bytes(std::span(text)));
    std::ranges::sort(weights, {}, &Weight::name);
    for (const Weight& weight : weights)
        for_each_piece(weight, [&](Bytes piece) { checksum = crc32_of(piece, checksum); });
    return fmt::format("{:08x}", checksum);
}

Notes notes_in(const WeightFile& file) {
    Notes notes;
    for (const auto& [key, item] : file.metadata().items())
        if (const auto* text = std::get_if<std::string>(&item); text && !key.starts_with(reserved_prefix))
            notes.emplace(key, *text);
    return notes;
}

}  // namespace

WeightFile detail::verified(WeightFile file) {
    if (file.format() != "safetensors") return file;
    // A file without a version is another program's, and holds plain tensors.
    if (const auto version = file.metadata().find<std::string>(checkpoint_version_key);
        version && *version != checkpoint_version)
        fail<FileError>(
            "{}: it is a checkpoint of version {}, and this Quern reads up to version {}; use a newer Quern",
            file.name(), in_quotes(*version), checkpoint_version);
    if (const auto checksum = file.metadata().find<std::string>(checkpoint_checksum_key);
        checksum && *checksum != checkpoint_checksum(notes_in(file), file.weights()))
        fail<FileError>("{}: it is damaged, or another program has changed it and kept its '{}'", file.name(),
                        checkpoint_checksum_key);
    return file;
}

void save_checkpoint(const std::filesystem::path& path, const NamedTensors& tensors, const Notes& notes) {
    for (const auto& [key, note] : notes)
        if (key.starts_with(reserved_prefix))
            fail<ArgumentError>("save_checkpoint: the note {} cannot start with '{}'", in_quotes(key), reserved_prefix);
    std::vector<Weight> weights;
    for (const auto& [name, tensor] : tensors) weights.push_back(weight_reading(name, tensor));
    Notes metadata = notes;
    metadata[checkpoint_version_key] = checkpoint_version;
    // The header comes first, so this reads every tensor once more.
    metadata[checkpoint_checksum_key] = checkpoint_checksum(notes, weights);
    write_safetensors(path, weights, metadata);
}

Notes load_checkpoint(const std::filesystem::path& path, const NamedTensors& tensors) {
    const WeightFile file = WeightFile::open(path);
    for (const auto& [name, tensor] : tensors)
        if (const Weight saved = file[name]; saved.type() != tensor.type() || saved.shape() != tensor.shape())
            fail<FileError>("{}: tensor {} is {}, but {} is needed", file.name(), in_quotes(name),
                            describe(saved.type(), saved.shape()), describe(tensor.type(), tensor.shape()));
    for (const auto& [name, tensor] : tensors) Tensor(tensor).write(file[name].bytes());
    return notes_in(file);
}

}  // namespace quern

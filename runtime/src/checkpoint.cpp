#include "quern/checkpoint.hpp"

#include "quern/weight_file.hpp"
#include "runtime/src/fail.hpp"
#include "runtime/src/os.hpp"
#include "runtime/src/shapes.hpp"
#include "runtime/src/weight_files/header.hpp"
#include "runtime/src/weight_files/safetensors_writer.hpp"

namespace quern {

using namespace detail;

namespace {

/// Keys of the metadata that begin so are Quern's, and no notes.
constexpr std::string_view reserved_prefix = "quern.";
constexpr const char* checkpoint_version_key = "quern.checkpoint_version";
/// It covers the names and the meanings of the optimisers' tensors too.
constexpr const char* checkpoint_version = "1";

}  // namespace

void save_checkpoint(const std::filesystem::path& path, const NamedTensors& tensors, const Notes& notes) {
    for (const auto& [key, note] : notes)
        if (key.starts_with(reserved_prefix))
            fail<ArgumentError>("save_checkpoint: the note {} cannot start with '{}'", in_quotes(key), reserved_prefix);
    Notes metadata = notes;
    metadata[checkpoint_version_key] = checkpoint_version;
    std::vector<Weight> weights;
    for (const auto& [name, tensor] : tensors) {
        const std::int64_t columns = tensor.shape().empty() ? 1 : tensor.shape().back();
        const auto read = [tensor = tensor, columns](std::int64_t first_row, std::span<std::byte> bytes) {
            tensor.read_into(bytes, first_row * columns);
        };
        weights.push_back(Weight::from_rows(name, tensor.type(), tensor.shape(), read));
    }
    write_file(path, [&](std::ostream& file) { write_safetensors(file, weights, metadata); }, Flush::to_disk);
}

Notes load_checkpoint(const std::filesystem::path& path, const NamedTensors& tensors) {
    const WeightFile file = WeightFile::open(path);
    // A file without a version is another program's, and holds plain tensors.
    if (const auto version = file.metadata().find<std::string>(checkpoint_version_key);
        version && *version != checkpoint_version)
        fail<FileError>(
            "{}: it is a checkpoint of version {}, and this Quern reads up to version {}; use a newer Quern",
            file.name(), in_quotes(*version), checkpoint_version);
    for (const auto& [name, tensor] : tensors)
        if (const Weight saved = file[name]; saved.type() != tensor.type() || saved.shape() != tensor.shape())
            fail<FileError>("{}: tensor {} is {}, but {} is needed", file.name(), in_quotes(name),
                            describe(saved.type(), saved.shape()), describe(tensor.type(), tensor.shape()));
    for (const auto& [name, tensor] : tensors) Tensor(tensor).write(file[name].bytes());

    Notes notes;
    for (const auto& [key, item] : file.metadata().items())
        if (const auto* text = std::get_if<std::string>(&item); text && !key.starts_with(reserved_prefix))
            notes.emplace(key, *text);
    return notes;
}

}  // namespace quern

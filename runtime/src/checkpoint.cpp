#include "quern/checkpoint.hpp"

#include "quern/weight_file.hpp"
#include "runtime/src/fail.hpp"
#include "runtime/src/os.hpp"
#include "runtime/src/shapes.hpp"
#include "runtime/src/weight_files/header.hpp"
#include "runtime/src/weight_files/safetensors_writer.hpp"

namespace quern {

using namespace detail;

void save_checkpoint(const std::filesystem::path& path, const NamedTensors& tensors, const Notes& notes) {
    std::vector<Weight> weights;
    for (const auto& [name, tensor] : tensors) {
        const std::int64_t columns = tensor.shape().empty() ? 1 : tensor.shape().back();
        const auto read = [tensor = tensor, columns](std::int64_t first_row, std::span<std::byte> bytes) {
            tensor.read_into(bytes, first_row * columns);
        };
        weights.push_back(Weight::from_rows(name, tensor.type(), tensor.shape(), read));
    }
    write_file(path, [&](std::ostream& file) { write_safetensors(file, weights, notes); }, Flush::to_disk);
}

Notes load_checkpoint(const std::filesystem::path& path, const NamedTensors& tensors) {
    const WeightFile file = WeightFile::open(path);
    for (const auto& [name, tensor] : tensors)
        if (const Weight saved = file[name]; saved.type() != tensor.type() || saved.shape() != tensor.shape())
            fail<FileError>("{}: tensor {} is {}, but {} is needed", file.name(), in_quotes(name),
                            describe(saved.type(), saved.shape()), describe(tensor.type(), tensor.shape()));
    for (const auto& [name, tensor] : tensors) Tensor(tensor).write(file[name].bytes());

    Notes notes;
    for (const auto& [key, item] : file.metadata().items())
        if (const auto* text = std::get_if<std::string>(&item)) notes.emplace(key, *text);
    return notes;
}

}  // namespace quern

#include "train/data_set.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <quern/error.hpp>

namespace quern::train {
namespace {

namespace fs = std::filesystem;

constexpr const char *training_part = "train", *test_part = "t10k";
constexpr const char *images_ending = "-images-idx3-ubyte", *labels_ending = "-labels-idx1-ubyte";

fs::path find_idx(const fs::path& folder, const std::string& name) {
    std::error_code ignored;
    for (const char* ending : {"", ".gz"})
        if (fs::path path = folder / (name + ending); fs::exists(path, ignored)) return path;
    throw FileError(fmt::format("{0} has neither {1} nor {1}.gz{2}", folder.string(), name,
                                folder == DataSet::usual_folder
                                    ? "; install the package dataset-fashion-mnist, or name a folder with --data"
                                    : ""));
}

/// f16 holds every 256th exactly.
Weight as_halves(const std::string& name, IdxArray images) {
    std::vector<float> levels(256);
    for (std::size_t level = 0; level < levels.size(); ++level) levels[level] = static_cast<float>(level) / 256;
    const Extents shape{images.shape[0], 1, images.shape[1], images.shape[2]};
    auto convert = [halves = encode(f16, levels), pixels = std::move(images.values), width = shape.back()](
                       std::int64_t first_row, std::span<std::byte> bytes) {
        const std::uint8_t* pixel = &pixels[first_row * width];
        for (std::size_t at = 0; at < bytes.size(); at += 2) std::memcpy(&bytes[at], &halves[2 * *pixel++], 2);
    };
    return Weight::from_rows(name, f16, shape, std::move(convert));
}

Examples read_examples(const fs::path& folder, const std::string& part) {
    const fs::path images_path = find_idx(folder, part + images_ending);
    const fs::path labels_path = find_idx(folder, part + labels_ending);
    IdxArray images = read_idx(images_path, 3);
    const IdxArray labels = read_idx(labels_path, 1);
    if (labels.shape[0] != images.shape[0])
        throw FileError(fmt::format("{} has {} images, but {} has {} labels", images_path.string(), images.shape[0],
                                    labels_path.string(), labels.shape[0]));
    if (const auto last = std::ranges::max_element(labels.values); *last >= classes)
        throw FileError(fmt::format("{}: label {} is {}, but the classes are 0 to {}", labels_path.string(),
                                    last - labels.values.begin(), *last, classes - 1));
    return {as_halves(part + " images", std::move(images)), {labels.values.begin(), labels.values.end()}};
}

}  // namespace

std::vector<fs::path> DataSet::files_in(const fs::path& folder) {
    std::vector<fs::path> files;
    for (const char* part : {training_part, test_part})
        for (const char* kind : {images_ending, labels_ending})
            for (const char* ending : {"", ".gz"}) files.push_back(folder / fmt::format("{}{}{}", part, kind, ending));
    return files;
}

DataSet DataSet::read(const fs::path& folder) {
    DataSet data{read_examples(folder, training_part), read_examples(folder, test_part)};
    const auto& [training, test] = data;
    if (test.height() != training.height() || test.width() != training.width())
        throw FileError(fmt::format("{}: the training images are {}x{}, but the test images are {}x{}", folder.string(),
                                    training.height(), training.width(), test.height(), test.width()));
    return data;
}

}  // namespace quern::train

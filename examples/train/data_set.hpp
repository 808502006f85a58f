#pragma once

#include <quern/weight.hpp>

#include "train/idx.hpp"

namespace quern::train {

constexpr std::int64_t classes = 10;

/// Grey images with a class each. They stay on the device, so that a batch costs the host only its indices.
struct Examples {
    /// f16[count, 1, height, width] in [0, 1).
    Weight images;
    std::vector<std::int32_t> labels;

    std::int64_t count() const { return images.shape()[0]; }
    std::int64_t height() const { return images.shape()[2]; }
    std::int64_t width() const { return images.shape()[3]; }
};

struct DataSet {
    /// Where Debian's dataset-fashion-mnist puts its files.
    static constexpr const char* usual_folder = "/usr/share/datasets/fashion-mnist";

    /// Reads four files with MNIST's names. Throws a FileError.
    static DataSet read(const std::filesystem::path& folder);
    /// All that `read` looks for.
    static std::vector<std::filesystem::path> files_in(const std::filesystem::path& folder);

    Examples training, test;
};

}  // namespace quern::train

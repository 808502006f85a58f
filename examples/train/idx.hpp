#pragma once

#include <filesystem>
#include <quern/size.hpp>

namespace quern::train {

struct IdxArray {
    Extents shape;
    std::vector<std::uint8_t> values;
};

/// Reads an IDX file of unsigned bytes with that many axes, plain or gzipped. Throws a FileError.
IdxArray read_idx(const std::filesystem::path& path, int rank);

}  // namespace quern::train

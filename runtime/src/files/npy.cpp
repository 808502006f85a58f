// NumPy's file format, version 1.0.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>

#include "quern/tensor.hpp"
#include "runtime/src/base/fail.hpp"
#include "runtime/src/formats/shapes.hpp"
#include "runtime/src/os/os.hpp"

namespace quern {

using namespace detail;

static_assert(std::endian::native == std::endian::little, "the header declares little-endian values");

namespace {

bool numpy_has(Type type) { return type == f32 || type == f16 || is_integer(type); }

}  // namespace

std::string npy_header(Type type, const Extents& shape) {
    if (!numpy_has(type)) fail<ArgumentError>("a NumPy file cannot hold {} values", name_of(type));
    checked_count("npy_header", type, shape);
    std::string description =
        fmt::format("{{'descr': '<{}{}', 'fortran_order': False, 'shape': ({}{}), }}", is_integer(type) ? 'i' : 'f',
                    bytes_of(type, 1), fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
    // The magic, the version and a 16-bit length come first, and the values start at a multiple of 64 bytes.
    constexpr std::int64_t preamble_bytes = 10;
    const std::int64_t length = round_up(preamble_bytes + std::ssize(description) + 1, 64) - preamble_bytes;
    description.resize(length, ' ');
    description.back() = '\n';
    return std::string{
               '\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, static_cast<char>(length), static_cast<char>(length >> 8)} +
           description;
}

void Tensor::save_npy(const std::filesystem::path& path) const {
    const auto save = [&](Type type, const auto& values) {
        const auto bytes = std::as_bytes(std::span(values));
        write_file(path, npy_header(type, shape_).append(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
    };
    numpy_has(type_) ? save(type_, read<std::byte>()) : save(f32, read<float>());
}

}  // namespace quern

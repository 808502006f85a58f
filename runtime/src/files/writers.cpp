#include "runtime/src/files/writers.hpp"

#include <algorithm>
#include <utility>

#include "quern/atomic_file.hpp"
#include "runtime/src/base/division.hpp"
#include "runtime/src/base/fail.hpp"
#include "runtime/src/files/header.hpp"
#include "runtime/src/files/json.hpp"
#include "runtime/src/formats/shapes.hpp"

namespace quern::detail {
namespace {

std::int64_t stored_bytes_of(const Weight& weight) { return bytes_of(weight.type(), weight.rows() * weight.columns()); }

std::string_view dtype_of(const Weight& weight) {
    const auto dtype = safetensors_dtype(weight.type());
    if (!dtype)
        fail<ArgumentError>("safetensors cannot hold {}, which is {}", in_quotes(weight.name()),
                            describe(weight.type(), weight.shape()));
    return *dtype;
}

std::string header_of(const std::vector<Weight>& weights, const std::map<std::string, std::string>& metadata) {
    nlohmann::json entries{{"__metadata__", metadata}};
    std::int64_t end = 0;
    for (const Weight& weight : weights) {
        if (entries.contains(weight.name()))
            fail<ArgumentError>("cannot save a tensor as {}: that name is taken", in_quotes(weight.name()));
        const std::int64_t begin = std::exchange(end, end + stored_bytes_of(weight));
        entries[weight.name()] = {
            {"dtype", dtype_of(weight)}, {"shape", weight.shape()}, {"data_offsets", {begin, end}}};
    }
    try {
        std::string header = entries.dump();
        header.resize(round_up(std::ssize(header), 8), ' ');
        check_json(header, "header");
        return header;
    } catch (const FileError& error) {
        fail<ArgumentError>("the file could not be read again: {}", error.what());
    } catch (const nlohmann::json::exception& error) {
        fail<ArgumentError>("the names and the metadata of a safetensors file must be UTF-8: {}", error.what());
    }
}

}  // namespace

void for_each_piece(const Weight& weight, const std::function<void(Bytes)>& take) {
    constexpr std::int64_t piece_bytes = 1 << 24;
    const std::int64_t rows = weight.rows(), row_bytes = bytes_of(weight.type(), weight.columns());
    if (row_bytes == 0) return;
    const std::int64_t piece_rows = ceil_div(piece_bytes, row_bytes);
    std::vector<std::byte> piece;
    for (std::int64_t row = 0; row < rows; row += piece_rows) {
        piece.resize(std::min(piece_rows, rows - row) * row_bytes);
        weight.read_rows(row, piece);
        take(piece);
    }
}

Weight weight_reading(std::string name, const Tensor& tensor) {
    const std::int64_t columns = tensor.shape().empty() ? 1 : tensor.shape().back();
    const auto read = [tensor, columns](std::int64_t first_row, std::span<std::byte> bytes) {
        tensor.read_into(bytes, first_row * columns);
    };
    return Weight::from_rows(std::move(name), tensor.type(), tensor.shape(), read);
}

void encode_safetensors(std::vector<Weight> weights, const std::map<std::string, std::string>& metadata,
                        const std::function<void(Bytes)>& take) {
    // The format allows no gaps, so only with the widest types first is every tensor aligned.
    std::ranges::stable_sort(weights, std::greater{},
                             [](const Weight& weight) { return bytes_of(weight.type(), block_size(weight.type())); });
    const std::string header = header_of(weights, metadata);
    const std::uint64_t length = header.size();
    take(std::as_bytes(std::span(&length, 1)));
    take(std::as_bytes(std::span(header)));
    for (const Weight& weight : weights) for_each_piece(weight, take);
}

void write_safetensors(const std::filesystem::path& path, std::vector<Weight> weights,
                       const std::map<std::string, std::string>& metadata) {
    AtomicFile file(path);
    encode_safetensors(std::move(weights), metadata, [&](Bytes piece) { file.write(piece); });
    file.commit();
}

}  // namespace quern::detail

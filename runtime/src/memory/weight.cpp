#include "quern/weight.hpp"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <set>

#include "runtime/src/base/checksum.hpp"
#include "runtime/src/base/fail.hpp"
#include "runtime/src/base/parallel.hpp"
#include "runtime/src/formats/format.hpp"
#include "runtime/src/formats/overflow.hpp"
#include "runtime/src/formats/shapes.hpp"
#include "runtime/src/memory/host_data.hpp"
#include "runtime/src/memory/weight_store.hpp"

namespace quern {

using detail::fail;

namespace {

std::uint32_t checksum_of_sample(std::int64_t rows, std::int64_t row_bytes, const Weight::RowReader& read) {
    if (rows == 0 || row_bytes == 0) return 0;
    std::vector<std::byte> bytes(row_bytes);
    std::uint32_t checksum = 0;
    for (const std::int64_t row : std::set<std::int64_t>{0, rows / 2, rows - 1}) {
        read(row, bytes);
        checksum = detail::crc32_of(bytes, checksum);
    }
    return checksum;
}

}  // namespace

struct Weight::Source {
    std::uint64_t id;
    std::string name;
    Type type;
    Extents shape;
    /// Shared with its row ranges, which cannot hold the source that holds them.
    std::shared_ptr<const RowReader> reader;
    mutable std::map<std::pair<std::int64_t, std::int64_t>, Weight> ranges{};
    /// Set, before the weight is handed out, if Quern quantizes it.
    mutable std::function<std::uint32_t()> checksum_before_quantizing{};
};

Weight Weight::from_rows(std::string name, Type type, Extents shape, RowReader reader) {
    static std::atomic<std::uint64_t> next_id;
    detail::checked_count(fmt::format("weight '{}'", name), type, shape);
    Weight weight;
    weight.source_ = std::make_shared<Source>(Source{++next_id, std::move(name), type, std::move(shape),
                                                     std::make_shared<const RowReader>(std::move(reader))});
    return weight;
}

Weight::Weight(std::string name, Type type, Extents shape, HostData values) {
    const std::string owner = fmt::format("weight '{}'", name);
    const std::int64_t count = detail::checked_count(owner, type, shape), given = detail::count_as(owner, type, values);
    if (given != count)
        fail<ArgumentError>("{} is {}, but {} values were given", owner, detail::describe(type, shape), given);
    auto stored = std::make_shared<std::vector<std::byte>>(bytes_of(type, count));
    detail::store_host_data(type, values, stored->data());
    if (!detail::holds_stored_bytes(type, values)) {
        const std::span given(reinterpret_cast<const float*>(values.bytes.data()), count);
        detail::refuse_overflowing_block(owner, type, given, stored->data());
    }
    const std::int64_t row_bytes = bytes_of(type, shape.empty() ? 1 : shape.back());
    *this = from_rows(std::move(name), type, std::move(shape), [=](std::int64_t first_row, std::span<std::byte> bytes) {
        std::copy_n(stored->begin() + first_row * row_bytes, bytes.size(), bytes.begin());
    });
    if (!is_quantized(type) || detail::holds_stored_bytes(type, values)) return;
    const std::uint32_t checksum =
        checksum_of_sample(rows(), bytes_of(f32, columns()), [&](std::int64_t row, std::span<std::byte> bytes) {
            std::ranges::copy(values.bytes.subspan(row * bytes.size(), bytes.size()), bytes.begin());
        });
    source_->checksum_before_quantizing = [checksum] { return checksum; };
}

std::uint64_t Weight::id() const { return source_->id; }
const std::string& Weight::name() const { return source_->name; }
Type Weight::type() const { return source_->type; }
const Extents& Weight::shape() const { return source_->shape; }
std::int64_t Weight::rows() const { return detail::rows_of(detail::to_shape(shape())).value(); }
std::int64_t Weight::columns() const { return shape().empty() ? 1 : shape().back(); }

void Weight::read_rows(std::int64_t first_row, std::span<std::byte> bytes) const {
    if (bytes.empty()) return;
    const std::int64_t row_bytes = bytes_of(type(), columns()), size = std::ssize(bytes);
    if (row_bytes == 0 || size % row_bytes != 0 || first_row < 0 || first_row > rows() - size / row_bytes)
        fail<ArgumentError>("weight '{}' has {} rows of {} bytes, so {} bytes cannot be read from row {}", name(),
                            rows(), row_bytes, size, first_row);
    (*source_->reader)(first_row, bytes);
}

std::vector<std::byte> Weight::bytes() const {
    std::vector<std::byte> all(bytes_of(type(), rows() * columns()));
    read_rows(0, all);
    return all;
}

std::uint32_t detail::WeightSample::checksum(const Weight& weight) {
    if (weight.source_->checksum_before_quantizing) return weight.source_->checksum_before_quantizing();
    return checksum_of_sample(weight.rows(), bytes_of(weight.type(), weight.columns()), *weight.source_->reader);
}

Weight Weight::row_range(std::int64_t first_row, std::int64_t count) const {
    if (first_row < 0 || count < 0 || first_row > rows() - count)
        fail<ArgumentError>("weight '{}' has {} rows, so {} cannot be taken from row {}", name(), rows(), count,
                            first_row);
    const auto read = [reader = source_->reader, first_row](std::int64_t row, std::span<std::byte> bytes) {
        (*reader)(first_row + row, bytes);
    };
    const Weight range =
        from_rows(fmt::format("{}[{}:{}]", name(), first_row, first_row + count), type(), {count, columns()}, read);
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    return source_->ranges.try_emplace({first_row, count}, range).first->second;
}

Weight Weight::converted(Type type, std::vector<float> importance) const {
    if (type == this->type()) return *this;
    const std::string owner = fmt::format("weight '{}'", name());
    if (is_integer(type)) fail<ArgumentError>("{} cannot be converted to {}", owner, name_of(type));
    detail::check_importance(owner, type, importance);
    // The rows that one run of importance weights serves.
    const std::int64_t count = std::ssize(importance);
    const std::int64_t run_rows = count > columns() && shape().size() > 2 ? shape()[shape().size() - 2] : rows();
    if (count != 0 && count * run_rows != rows() * columns())
        fail<ArgumentError>("{} is {}, but {} importance weights were given; there must be one for each column", owner,
                            detail::describe(this->type(), shape()), count);

    auto convert = [from = *this, type, run_rows, importance = std::move(importance)](std::int64_t first_row,
                                                                                      std::span<std::byte> bytes) {
        const std::int64_t columns = from.columns(), row_bytes = bytes_of(type, columns);
        const std::int64_t rows = std::ssize(bytes) / row_bytes, piece_rows = detail::ceil_div(1 << 15, columns);
        detail::parallel_for(detail::ceil_div(rows, piece_rows), [&](std::int64_t piece) {
            const std::int64_t begin = piece * piece_rows, end = std::min(rows, begin + piece_rows);
            std::vector<std::byte> stored(bytes_of(from.type(), (end - begin) * columns));
            from.read_rows(first_row + begin, stored);
            std::vector<float> values(columns);
            for (std::int64_t row = begin; row < end; ++row) {
                std::span<const float> run = importance;
                if (!run.empty()) run = run.subspan((first_row + row) / run_rows * columns, columns);
                detail::decode_into(from.type(), &stored[bytes_of(from.type(), (row - begin) * columns)], values);
                detail::encode_into(type, values, &bytes[row * row_bytes], run);
                if (const auto value = detail::overflowing_value(type, values, &bytes[row * row_bytes]))
                    fail<NumericError>("tensor '{}' holds {:g} in row {}, which is too large for {}; choose {}",
                                       from.name(), *value, first_row + row, name_of(type),
                                       type == bf16 ? "f32" : "bf16");
            }
        });
    };
    Weight result = from_rows(name(), type, shape(), std::move(convert));
    if (is_quantized(type))
        result.source_->checksum_before_quantizing = [from = *this] { return detail::WeightSample::checksum(from); };
    return result;
}

}  // namespace quern

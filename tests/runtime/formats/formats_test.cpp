// The host's decoders and encoders, against what tests/fixtures/make_formats.py saved of the `gguf` package and ggml.
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "quern/weight_file.hpp"
#include "runtime/src/formats/tiling.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/errors.hpp"

namespace quern::test {
namespace {

std::span<const Type> block_types() { return {std::ranges::find(all_types(), q4_0), all_types().end()}; }
/// Those that GGUF has, which is all but the last.
std::span<const Type> gguf_block_types() { return block_types().first(block_types().size() - 1); }

WeightFile saved_formats() { return WeightFile::open(QUERN_FIXTURES "/formats.gguf"); }

std::vector<float> floats_in(const Weight& weight) { return decode(weight.type(), weight.bytes()); }

std::vector<float> even_importance(Type type, std::size_t columns) {
    return std::vector<float>(needs_importance(type) ? columns : 0, 1);
}

double encoding_error(Type type, const std::vector<float>& values, const std::vector<float>& importance) {
    const std::vector<float> kept = decode(type, encode(type, values, importance));
    double sum = 0;
    for (std::size_t i = 0; i < values.size(); ++i)
        sum += (importance.empty() ? 1 : importance[i % importance.size()]) * std::pow(kept[i] - values[i], 2);
    return std::sqrt(sum);
}

TEST_CASE("every block format decodes as the gguf package does", "[formats]") {
    const WeightFile file = saved_formats();
    REQUIRE(gguf_block_types().size() == 26);
    for (const Type type : gguf_block_types()) {
        const std::string name(name_of(type));
        CAPTURE(name);
        REQUIRE(file[name].type() == type);
        std::vector<float> first_row = floats_in(file[name]);
        first_row.resize(file[name].columns());
        CHECK(first_row == floats_in(file[name + ".first_row"]));

        std::vector<std::byte> scrambled(bytes_of(type, 1024 * block_size(type)));
        for (std::uint32_t counter = 0; std::byte & byte : scrambled)
            byte = static_cast<std::byte>((counter ^ counter >> 15) * 2246822519U >> 24), counter += 2654435761U;
        std::uint64_t sum = 0, position = 0;
        for (const float value : decode(type, scrambled))
            sum += ++position * (std::isfinite(value) && value != 0 ? std::bit_cast<std::uint32_t>(value) : 0);
        CHECK(static_cast<std::int64_t>(sum >> 1) == file.metadata().get<std::int64_t>(name + ".checksum"));
    }
}

TEST_CASE("every encoder's error is at most 2% above ggml's", "[formats]") {
    const WeightFile file = saved_formats();
    const std::vector<float> importance = floats_in(file["importance"]);
    for (const Type type : gguf_block_types())
        for (const std::string sample : {"normal", "outliers", "uniform"}) {
            const std::string key = fmt::format("{}.{}.", name_of(type), sample);
            CAPTURE(key);
            const std::vector<float> values = floats_in(file[sample]);
            CHECK(encoding_error(type, values, even_importance(type, importance.size())) <=
                  1.02 * file.metadata().get<double>(key + "plain"));
            CHECK(encoding_error(type, values, importance) <= 1.02 * file.metadata().get<double>(key + "weighted"));
        }
}

TEST_CASE("encoders keep zeros, and do not hide values that are not finite", "[formats]") {
    for (const Type type : block_types()) {
        CAPTURE(name_of(type));
        for (const auto& importance : {even_importance(type, 256), std::vector<float>(256, 0)}) {
            const auto kept = [&](const std::vector<float>& values) {
                return decode(type, encode(type, values, importance));
            };
            CHECK(kept(std::vector<float>(256)) == std::vector<float>(256));
            for (const float value : {1e-44F, 1e-20F, -3.0F})
                CHECK(std::ranges::all_of(kept(std::vector(256, value)), [&](float found) {
                    return std::fabs(found - value) < 0.5 + std::fabs(value) / 2;
                }));
            for (const float value : {NAN, -INFINITY}) {
                std::vector<float> values(256, 1);
                values[40] = value;
                if (detail::format_of(type).limit != 0)
                    CHECK_THROWS_AS(kept(values), NumericError);
                else
                    CHECK(!std::isfinite(kept(values)[40]));
            }
        }
    }
}

TEST_CASE("importance weights are demanded, checked, and matched with their columns", "[formats]") {
    const WeightFile file = saved_formats();
    const std::vector<float> values = floats_in(file["normal"]), importance = floats_in(file["importance"]);
    const Weight stack("experts", f32, {2, 4, 256}, values);
    CHECK_ERROR(ArgumentError, "iq2_xxs needs importance weights", encode(iq2_xxs, values));
    CHECK_ERROR(ArgumentError, "weight 'experts': iq1_s needs importance weights", stack.converted(iq1_s));
    CHECK_ERROR(ArgumentError, "iq2_xs needs importance weights", Weight("w", iq2_xs, {8, 256}, values));
    CHECK_ERROR(ArgumentError, "importance weight 0 is -1", encode(q4_0, values, std::vector<float>(32, -1)));
    CHECK_ERROR(ArgumentError, "32 importance weights do not fit", encode(q4_k, values, std::vector<float>(32, 1)));
    CHECK_ERROR(ArgumentError, "1024 importance weights", stack.converted(q4_0, std::vector<float>(1024, 1)));

    std::vector<std::byte> each_matrix = encode(q4_1, std::span(values).first(1024), std::span(importance).first(256));
    const auto second = encode(q4_1, std::span(values).last(1024), std::span(importance).last(256));
    each_matrix.insert(each_matrix.end(), second.begin(), second.end());
    CHECK(stack.converted(q4_1, importance).bytes() == each_matrix);
}

TEST_CASE("encoding on threads gives each row the bytes that it has alone", "[formats]") {
    constexpr std::int64_t rows = 701, columns = 96;
    std::vector<float> values(rows * columns), importance(columns);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = std::sin(static_cast<float>(i));
    for (std::size_t i = 0; i < importance.size(); ++i) importance[i] = static_cast<float>(i * i % 13);
    std::vector<std::byte> by_rows;
    for (std::int64_t row = 0; row < rows; ++row)
        for (const std::byte byte : encode(q4_0, std::span(values).subspan(row * columns, columns), importance))
            by_rows.push_back(byte);
    CHECK(encode(q4_0, values, importance) == by_rows);
    CHECK(Weight("w", f32, {rows, columns}, values).converted(q4_0, importance).bytes() == by_rows);
}

TEST_CASE("tiles cost little more than a format's own bytes", "[formats]") {
    // A tile's fields are too wide to keep these as tight.
    const std::map<Type, double> low_bits{{q1_0, 1.25}, {q2_0, 2.5}, {tq1_0, 2.125}};
    for (const Type type : block_types()) {
        CAPTURE(name_of(type));
        const std::int64_t tiled = detail::Tiling(type, 4096, {8, 4, 4}).bytes(64);
        if (const auto known = low_bits.find(type); known != low_bits.end())
            CHECK(static_cast<double>(tiled) * 8 / (64 * 4096) == known->second);
        else
            CHECK(tiled * 100 <= bytes_of(type, 64 * 4096) * 108);
    }
}

TEST_CASE("weights of one or two bits keep their values, in ggml's bytes", "[formats]") {
    const WeightFile file = saved_formats();
    for (const Type type : {q1_0, q2_0, tq1_0, tq2_0}) {
        CAPTURE(name_of(type));
        const std::vector<float> values = floats_in(file[type == q1_0 ? "binary" : "ternary"]);
        const std::vector<std::byte> bytes = encode(type, values);
        CHECK(decode(type, bytes) == values);
        CHECK(bytes == file[fmt::format("{}.exact", name_of(type))].bytes());
    }
}

TEST_CASE("f8_e4m3 rounds as ggml does, and f8_scaled is that times a scale", "[formats]") {
    const WeightFile file = saved_formats();
    const std::vector<float> values = floats_in(file["f8_steps"]);
    const std::vector<std::byte> rounded = file["f8_e4m3.exact"].bytes();
    CHECK(encode(f8_e4m3, values) == rounded);

    // The last 128 reach the largest number.
    std::vector<float> small(values.end() - 128, values.end()),
        expected = decode(f8_e4m3, std::span(rounded).last(128));
    for (float& value : small) value *= 0x1p-30F;
    for (float& value : expected) value *= 0x1p-30F;
    const std::vector<std::byte> block = encode(f8_scaled, small);
    CHECK(detail::load_unaligned<float>(block.data()) == 0x1p-30F);
    CHECK(std::ranges::equal(std::span(block).last(128), std::span(rounded).last(128)));
    CHECK(decode(f8_scaled, block) == expected);
}

}  // namespace
}  // namespace quern::test

// Files laid out from their formats' descriptions, and not by Quern's writers.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/src/base/checksum.hpp"

namespace quern::test {

template <class... Numbers>
std::string packed(Numbers... numbers) {
    return (std::string(reinterpret_cast<const char*>(&numbers), sizeof numbers) + ...);
}
inline std::string u32(std::uint32_t number) { return packed(number); }
inline std::string u64(std::uint64_t number) { return packed(number); }
/// A string of GGUF, or the header of a safetensors file.
inline std::string counted(const std::string& text) { return u64(text.size()) + text; }

inline const std::string six_floats = packed(1.F, 2.F, 3.F, 4.F, 5.F, 6.F);

/// A sound GGUF file, whose parts a test may spoil.
struct Gguf {
    enum Kind : std::uint8_t { u8, i8, u16, i16, u32, i32, f32, boolean, string, list, u64, i64, f64 };
    struct Tensor {
        std::string name;
        std::vector<std::uint64_t> innermost_first;
        std::uint32_t type;
        std::uint64_t offset;
    };

    static std::string entry(const std::string& key, Kind kind, const std::string& value) {
        return counted(key) + test::u32(kind) + value;
    }
    static std::string list_of(Kind kind, std::uint64_t count, const std::string& items) {
        return test::u32(kind) + test::u64(count) + items;
    }

    std::uint32_t version = 3;
    std::vector<std::string> entries{entry("name", string, counted("tiny")),
                                     entry("layers", u32, test::u32(4'000'000'000)),
                                     entry("words", list, list_of(string, 2, counted("a") + counted("bc")))};
    std::vector<Tensor> tensors{{"output.weight", {3, 2}, 0, 0}, {"blocks", {32, 1}, 8, 64}};
    std::optional<std::uint64_t> tensor_count{}, entry_count{};
    std::size_t alignment = 32;

    std::string bytes() const {
        std::string file = "GGUF" + test::u32(version) + test::u64(tensor_count.value_or(tensors.size())) +
                           test::u64(entry_count.value_or(entries.size()));
        for (const auto& stored : entries) file += stored;
        for (const auto& tensor : tensors) {
            file += counted(tensor.name) + test::u32(tensor.innermost_first.size());
            for (const std::uint64_t size : tensor.innermost_first) file += test::u64(size);
            file += test::u32(tensor.type) + test::u64(tensor.offset);
        }
        file.resize((file.size() + alignment - 1) / alignment * alignment);
        const std::string q8_0_block = packed(std::uint16_t{0x3800}) + std::string(32, 6);  // 0.5 * 6
        return file + six_floats + std::string(64 - six_floats.size(), 0) + q8_0_block;
    }
};

/// A part of a graph file, with its checksum and its padding.
inline std::string graph_part(std::string bytes) {
    bytes += u32(detail::crc32_of(std::as_bytes(std::span(bytes))));
    bytes.resize((bytes.size() + 63) / 64 * 64);
    return bytes;
}

inline std::string graph_file_of(std::string_view description, const std::string& data = "",
                                 std::uint64_t version = 1) {
    return graph_part("QUERNGRF" + u64(version) + u64(description.size()) + u64(data.size()) +
                      std::string(description)) +
           data;
}

}  // namespace quern::test

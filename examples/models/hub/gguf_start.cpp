#include "models/hub/gguf_start.hpp"

#include <algorithm>
#include <fstream>
#include <quern/error.hpp>
#include <vector>

#include "models/hub/download.hpp"

namespace quern::llm {

std::optional<Metadata> settings_at_start_of(const std::filesystem::path& partial, const std::string& name) {
    std::vector<std::byte> start(std::min<std::size_t>(std::filesystem::file_size(partial), most_inspected_bytes));
    std::ifstream(partial, std::ios::binary).read(reinterpret_cast<char*>(start.data()), std::ssize(start));
    // With its count of tensors at zero, the start is a whole file.
    constexpr std::size_t count_at = 8, count_size = 8;
    if (start.size() < count_at + count_size) return std::nullopt;
    std::fill_n(start.begin() + count_at, count_size, std::byte{0});
    try {
        return WeightFile::borrow(start, name).metadata();
    } catch (const FileError&) {
        return std::nullopt;
    }
}

}  // namespace quern::llm

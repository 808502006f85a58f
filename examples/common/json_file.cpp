#include "common/json_file.hpp"

#include <fmt/core.h>

#include <quern/error.hpp>
#include <vector>

#include "common/read_file.hpp"
#include "common/text_file.hpp"
#include "common/strings.hpp"

namespace quern::programs {
namespace {

constexpr std::size_t most_json_bytes = 64 << 20, most_json_string_bytes = 4 << 20;
constexpr std::size_t most_json_levels = 32, most_json_values = 1 << 22;

}  // namespace

// Measures the text by its punctuation. A tree takes ten times the text's memory, and even the parser alone holds a
// string three times over. What is malformed is left to the parser.
void check_json_limits(std::string_view text, const std::filesystem::path& path) {
    // For each list or object that is open, its entries so far. An empty one counts as one.
    std::vector<std::size_t> entries;
    std::size_t values = 0;
    for (std::size_t at = 0; at < text.size(); ++at) {
        const char mark = text[at];
        if (mark == '"') {
            const std::size_t start = ++at;
            while (at < text.size() && text[at] != '"') at += text[at] == '\\' ? 2 : 1;
            check_limit(path, at - start, most_json_string_bytes, "bytes in a string");
        } else if (mark == '[' || mark == '{') {
            entries.push_back(1);
            check_limit(path, entries.size(), most_json_levels, "levels of JSON nesting");
            check_limit(path, ++values, most_json_values, "JSON values");
        } else if (mark == ',' && !entries.empty()) {
            check_limit(path, ++entries.back(), most_json_entries, "entries in a list or object");
            check_limit(path, ++values, most_json_values, "JSON values");
        } else if ((mark == ']' || mark == '}') && !entries.empty()) {
            entries.pop_back();
        }
    }
}

std::string read_json_text(const std::filesystem::path& path) {
    std::string text = read_text(path, most_json_bytes);
    constexpr std::size_t enough_to_tell = 4096;
    const std::string_view start = trim(std::string_view(text).substr(0, enough_to_tell));
    const char* cause = start.empty() && text.size() <= enough_to_tell ? "it is empty"
                        : start.starts_with('<') ? "it is an HTML page; download it again from a direct link"
                        : start.starts_with("version https://git-lfs")
                            ? "it is a Git LFS pointer; run `git lfs pull` in its repository"
                            : nullptr;
    if (cause != nullptr) throw FileError(fmt::format("{}: {}", path.string(), cause));
    check_json_limits(text, path);
    return text;
}

}  // namespace quern::programs

#include "common/json_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <quern/error.hpp>
#include <vector>

#include "common/read_file.hpp"
#include "common/strings.hpp"

namespace quern::programs {
namespace {

constexpr std::size_t most_json_bytes = 64 << 20, most_json_string_bytes = 4 << 20;
constexpr std::size_t most_json_levels = 32, most_json_values = 1 << 22;

/// JSON's characters with each string emptied, each other scalar as 0, and no white space. The parser would hold a
/// string or a run of spaces several times over, and convert every number, before a limit could stop it.
struct Outline : std::iterator_traits<const char*> {
    using iterator_category = std::input_iterator_tag;

    static bool is_mark(char c) {
        return c == '"' || c == ',' || c == ':' || c == '[' || c == ']' || c == '{' || c == '}';
    }
    static bool is_space(char c) { return c == ' ' || c == '\n' || c == '\t' || c == '\r'; }

    bool operator==(const Outline& other) const { return at == other.at; }
    char operator*() const { return is_mark(text[at]) ? text[at] : '0'; }
    Outline& operator++() {
        const char passed = text[at++];
        is_in_string = passed == '"' && !is_in_string;
        const std::size_t start = at;
        if (is_in_string) {
            while (at < text.size() && text[at] != '"') at = std::min(at + (text[at] == '\\' ? 2 : 1), text.size());
            check_limit(*path, at - start, most_json_string_bytes, "bytes in a string");
        }
        while (at < text.size() && (is_mark(passed) ? is_space(text[at]) : !is_mark(text[at]))) ++at;
        return *this;
    }

    std::string_view text;
    const std::filesystem::path* path;
    std::size_t at;
    bool is_in_string = false;
};

/// Takes the events of nlohmann's SAX interface, and builds no tree, which would take ten times the text's memory.
struct JsonCounter {
    bool add_value() {
        if (entries.empty()) return true;
        check_limit(path, ++entries.back(), most_json_entries, "entries in a list or object");
        check_limit(path, ++values, most_json_values, "JSON values");
        return true;
    }
    bool null() { return add_value(); }
    bool boolean(auto&&...) { return add_value(); }
    bool number_integer(auto&&...) { return add_value(); }
    bool number_unsigned(auto&&...) { return add_value(); }
    bool number_float(auto&&...) { return add_value(); }
    bool string(auto&&...) { return add_value(); }
    bool binary(auto&&...) { return add_value(); }
    bool start_array(auto&&...) {
        add_value();
        entries.push_back(0);
        check_limit(path, entries.size(), most_json_levels, "levels of JSON nesting");
        return true;
    }
    bool end_array() {
        entries.pop_back();
        return true;
    }
    bool start_object(auto&&...) { return start_array(); }
    bool end_object() { return end_array(); }
    static bool key(auto&&...) { return true; }
    /// Whoever parses the text itself reports it, and gets no further.
    static bool parse_error(auto&&...) { return false; }

    const std::filesystem::path& path;
    /// For each list or object that is open, its entries so far.
    std::vector<std::size_t> entries{};
    std::size_t values = 0;
};

}  // namespace

void check_json_limits(std::string_view text, const std::filesystem::path& path) {
    // In JSON only white space, a byte order mark or a lone scalar can come before it.
    const std::size_t first_mark = std::ranges::find_if(text, Outline::is_mark) - text.begin();
    JsonCounter counter{path};
    nlohmann::json::sax_parse(Outline{{}, text, &path, first_mark}, Outline{{}, text, &path, text.size()}, &counter);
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

#include "common/json_file.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <quern/error.hpp>
#include <vector>

#include "common/read_file.hpp"
#include "common/strings.hpp"
#include "common/text_file.hpp"

namespace quern::programs {
namespace {

constexpr std::size_t most_json_bytes = 64 << 20, most_json_string_bytes = 4 << 20;
constexpr std::size_t most_json_levels = 32, most_json_values = 1 << 22;

/// Counts what the parser finds, and builds no tree, which would take ten times the text's memory.
class JsonMeter {
public:
    /// The parser keeps a copy of all that it has read since the last string or number began. So it is given no white
    /// space, and is stopped within a token that is too long.
    struct Reader : std::iterator_traits<const char*> {
        using iterator_category = std::input_iterator_tag;
        JsonMeter* meter;
        std::size_t at;

        char operator*() const { return meter->take(at); }
        Reader& operator++() {
            const std::string_view text = meter->text_;
            while (++at < text.size() && is_space(text[at])) continue;
            return *this;
        }
        bool operator==(const Reader& other) const { return at == other.at; }
    };

    JsonMeter(std::string_view text, const std::filesystem::path& path) : text_(text), path_(path) {}

    // The events of nlohmann's SAX interface. What is malformed is left for the reader of the file to report.
    bool null() { return add_value(); }
    bool boolean(bool /*value*/) { return add_value(); }
    bool number_integer(std::int64_t /*value*/) { return add_value(); }
    bool number_unsigned(std::uint64_t /*value*/) { return add_value(); }
    bool number_float(double /*value*/, const std::string& /*digits*/) { return add_value(); }
    bool binary(const nlohmann::json::binary_t& /*value*/) { return add_value(); }
    bool string(const std::string& value) { return key(value) && add_value(); }
    bool key(const std::string& /*without_spaces*/) {
        check_string(end_ - text_.find('"', token_start_) - 2);
        return end_token();
    }
    bool start_object(std::size_t size) { return start_array(size); }
    bool end_object() { return end_array(); }
    bool start_array(std::size_t /*size*/) {
        add_value();
        entries_.push_back(0);
        check_limit(path_, entries_.size(), most_json_levels, "levels of JSON nesting");
        return true;
    }
    bool end_array() {
        entries_.pop_back();
        return end_token();
    }
    static bool parse_error(std::size_t /*at*/, const std::string& /*token*/, const std::exception&) { return false; }

private:
    static bool is_space(char byte) { return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r'; }
    void check_string(std::size_t bytes) const {
        check_limit(path_, bytes, most_json_string_bytes, "bytes in a string");
    }
    char take(std::size_t at) {
        constexpr std::size_t separator_and_quotes = 3;
        if (++taken_ > most_json_string_bytes) check_string(taken_ - separator_and_quotes);
        end_ = at + 1;
        return text_[at];
    }
    bool end_token() {
        token_start_ = end_;
        taken_ = 0;
        return true;
    }
    bool add_value() {
        if (!entries_.empty()) {
            check_limit(path_, ++entries_.back(), most_json_entries, "entries in a list or object");
            check_limit(path_, ++values_, most_json_values, "JSON values");
        }
        return end_token();
    }

    std::string_view text_;
    const std::filesystem::path& path_;
    /// The parser has read the text up to `end_`, and been given `taken_` bytes of it since `token_start_`.
    std::size_t token_start_ = 0, end_ = 0, taken_ = 0;
    /// For each list or object that is open, its entries so far.
    std::vector<std::size_t> entries_;
    std::size_t values_ = 0;
};

}  // namespace

void check_json_limits(std::string_view text, const std::filesystem::path& path) {
    JsonMeter meter(text, path);
    nlohmann::json::sax_parse(JsonMeter::Reader{{}, &meter, 0}, JsonMeter::Reader{{}, &meter, text.size()}, &meter);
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

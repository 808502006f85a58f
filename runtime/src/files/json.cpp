#include "runtime/src/files/json.hpp"

#include <algorithm>

#include "runtime/src/files/header.hpp"
#include "runtime/src/files/limits.hpp"

namespace quern::detail {
namespace {

class JsonChecker final : public nlohmann::json_sax<nlohmann::json> {
public:
    explicit JsonChecker(std::string_view role) : role_(role) {}

    bool null() override { return count_value(); }
    bool boolean(bool) override { return count_value(); }
    bool number_integer(number_integer_t) override { return count_value(); }
    bool number_unsigned(number_unsigned_t) override { return count_value(); }
    bool number_float(number_float_t, const string_t&) override { return count_value(); }
    bool string(string_t&) override { return count_value(); }
    bool binary(binary_t&) override { return count_value(); }
    bool start_object(std::size_t) override { return open(); }
    bool start_array(std::size_t) override { return open(); }
    bool end_object() override { return close(); }
    bool end_array() override { return close(); }

    bool key(string_t& name) override {
        limits::check(name.size(), limits::name_bytes, "bytes in a name");
        open_.back().keys.push_back(name);
        return true;
    }

    bool parse_error(std::size_t, const std::string&, const nlohmann::json::exception& error) override {
        fail<FileError>("its {} is not valid JSON: {}", role_, in_quotes(error.what()));
    }

private:
    struct Container {
        std::uint64_t entries = 0;
        std::vector<std::string> keys{};
    };

    /// The key that holds the innermost container, or else the whole text.
    std::string place() const {
        for (std::size_t level = open_.size() - 1; level-- > 0;)
            if (!open_[level].keys.empty()) return in_quotes(open_[level].keys.back());
        return fmt::format("its {}", role_);
    }

    bool is_under(std::size_t level, std::string_view key) const {
        return level + 1 < open_.size() && !open_[level].keys.empty() && open_[level].keys.back() == key;
    }

    /// Whether the innermost container lists a tensor's axes. A shape among a node's attributes may be anything else.
    bool is_in_shape() const {
        constexpr std::size_t node_level = 2;
        return open_.size() > 2 && open_.back().keys.empty() && is_under(open_.size() - 2, "shape") &&
               !is_under(node_level, "attributes");
    }

    /// The tensor or node that holds that shape.
    std::string owner() const {
        if (open_[1].keys.empty()) return fmt::format("a tensor of node {}", open_[1].entries - 1);
        return open_[0].keys.empty() ? "a tensor" : "tensor " + in_quotes(open_[0].keys.back());
    }

    bool count_value() {
        limits::check(++values_, limits::json_values, "JSON values");
        if (open_.empty()) return true;
        const std::uint64_t entries = ++open_.back().entries;
        if (entries > limits::entries) limits::check(entries, limits::entries, "entries in " + place());
        if (entries == max_rank + 1 && is_in_shape())
            fail<FileError>("{} has more than {} axes, which is Quern's limit", owner(), max_rank);
        return true;
    }

    bool open() {
        count_value();
        open_.emplace_back();
        limits::check(open_.size(), limits::json_depth, "levels of JSON nesting");
        return true;
    }

    /// A tree would silently keep the last of two equal keys.
    bool close() {
        std::vector<std::string>& keys = open_.back().keys;
        std::ranges::sort(keys);
        if (const auto twice = std::ranges::adjacent_find(keys); twice != keys.end())
            fail<FileError>("{} has the key {} twice", place(), in_quotes(*twice));
        open_.pop_back();
        return true;
    }

    std::string_view role_;
    std::vector<Container> open_;
    std::uint64_t values_ = 0;
};

}  // namespace

void check_json(std::string_view text, std::string_view role) {
    limits::check(text.size(), limits::json_bytes, fmt::format("bytes in its {}", role));
    // The parser would take it for the end, and pass over the rest.
    if (text.find('\0') != std::string_view::npos)
        fail<FileError>("its {} is not valid JSON: it has a zero byte", role);
    JsonChecker checker(role);
    nlohmann::json::sax_parse(text, &checker);
}

nlohmann::json parse_json(std::string_view text, std::string_view role) {
    check_json(text, role);
    return nlohmann::json::parse(text);
}

}  // namespace quern::detail

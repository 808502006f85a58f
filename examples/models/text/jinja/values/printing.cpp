#include "models/text/jinja/values/printing.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

#include "models/text/jinja/values/comparison.hpp"
#include "models/text/jinja/values/failure.hpp"
#include "models/text/jinja/values/unicode.hpp"

namespace quern::llm::jinja {
namespace {

Text digits_of(const Value& number) {
    if (number.is_whole()) return text_of(std::to_string(number.integer()), number.origin());
    // fmt picks the same shortest digits as Python, and the same notation.
    std::string digits = fmt::format("{}", number.real());
    if (digits.find_first_not_of("-0123456789") == std::string::npos) digits += ".0";
    return text_of(digits, number.origin());
}

/// `escape` gives nothing for a character that stands for itself.
void write_escaped(TextView text, const std::function<std::string(char32_t)>& escape, Text& out) {
    spend(text.size());
    for (const Character character : text) {
        if (const std::string spelling = escape(character.code()); spelling.empty())
            out.push_back(character);
        else
            out += text_of(spelling, character.origin());
    }
}

std::string python_escape(char32_t code, char32_t quote) {
    if (code == quote || code == '\\') return {'\\', static_cast<char>(code)};
    if (code == '\n' || code == '\r' || code == '\t') return code == '\n' ? "\\n" : code == '\r' ? "\\r" : "\\t";
    if (is_printable(code)) return {};
    const std::uint32_t number = code;
    if (number <= 0xFF) return fmt::format("\\x{:02x}", number);
    return number <= 0xFFFF ? fmt::format("\\u{:04x}", number) : fmt::format("\\U{:08x}", number);
}

std::string json_escape(char32_t code, bool ascii_only) {
    if (code >= ' ' && code != '"' && code != '\\' && (code <= '~' || !ascii_only)) return {};
    spend(4);
    const Character character = code;
    const std::string quoted = nlohmann::json(utf8_of({&character, 1})).dump(-1, ' ', ascii_only);
    return quoted.substr(1, quoted.size() - 2);
}

std::string html_escape(char32_t code) {
    static const std::map<char32_t, std::string> entities{
        {'&', "&amp;"}, {'<', "&lt;"}, {'>', "&gt;"}, {'\'', "&#39;"}, {'"', "&#34;"}};
    return entities.contains(code) ? entities.at(code) : "";
}

void write_quoted(TextView text, Text& out) {
    const auto has = [&](Character character) { return std::ranges::count(text, character) > 0; };
    const char32_t quote = has(U'\'') && !has(U'"') ? U'"' : U'\'';
    out.emplace_back(quote);
    write_escaped(text, [&](char32_t code) { return python_escape(code, quote); }, out);
    out.emplace_back(quote);
}

void write_repr(const Value& value, Text& out) {
    const auto write_items = [&](std::string_view opening, std::string_view closing) {
        out += opening;
        for (std::size_t i = 0; i < value.size(); ++i) {
            if (i > 0) out += ", ";
            write_repr(value.at(i), out);
            if (value.is(Kind::dict)) write_repr(value.dict().values()[i], out += ": ");
        }
        out += closing;
    };
    switch (value.kind()) {
        case Kind::undefined:
            out += "Undefined";
            break;
        case Kind::none:
            out += "None";
            break;
        case Kind::boolean:
            out += value.truth() ? "True" : "False";
            break;
        case Kind::integer:
        case Kind::floating:
            out += digits_of(value);
            break;
        case Kind::string:
            if (value.is_safe()) out += "Markup(";
            write_quoted(value.text(), out);
            if (value.is_safe()) out += ")";
            break;
        case Kind::list:
            write_items("[", "]");
            break;
        case Kind::tuple:
            write_items("(", value.size() == 1 ? ",)" : ")");
            break;
        case Kind::dict:
            write_items("{", "}");
            break;
        default:
            unsupported(fmt::format("printing {}", value.type_name()));
    }
}

class JsonWriter {
public:
    JsonWriter(const JsonStyle& style, Text& out) : style_(style), out_(out) {}

    void write(const Value& value, int level) {
        if (value.is(Kind::string)) return write_string(value.text());
        if (value.is(Kind::list, Kind::tuple, Kind::dict)) return write_container(value, level);
        out_ += scalar(value);
    }

private:
    static Text scalar(const Value& value) {
        if (value.is(Kind::none)) return text_of("null");
        if (value.is(Kind::boolean)) return text_of(value.truth() ? "true" : "false");
        if (!value.is_number()) value.reject("something that JSON can hold");
        if (std::isinf(value.real())) return text_of(value.real() > 0 ? "Infinity" : "-Infinity", value.origin());
        return digits_of(value);
    }

    void write_string(TextView text) {
        out_ += "\"";
        write_escaped(text, [&](char32_t code) { return json_escape(code, style_.ascii_only); }, out_);
        out_ += "\"";
    }

    void write_container(const Value& container, int level) {
        const bool is_dict = container.is(Kind::dict);
        List items = list_of(container);
        if (is_dict && style_.sorts_keys)
            std::ranges::stable_sort(items, [](const Value& a, const Value& b) { return holds(a, Relation::less, b); });
        out_ += is_dict ? "{" : "[";
        for (const Value& item : items) {
            if (&item != items.data()) out_ += style_.after_item;
            begin_line(level + 1);
            if (is_dict) {
                write(item.is(Kind::string) ? item : scalar(item), level + 1);
                out_ += style_.after_key;
            }
            write(is_dict ? *container.dict().find(item) : item, level + 1);
        }
        if (!items.empty()) begin_line(level);
        out_ += is_dict ? "}" : "]";
    }

    void begin_line(int level) {
        if (!style_.indent) return;
        out_ += "\n";
        for (int i = 0; i < level; ++i) out_ += *style_.indent;
    }

    const JsonStyle& style_;
    Text& out_;
};

}  // namespace

Value string_of(const Value& value) {
    if (value.is(Kind::string)) return value;
    return value.is(Kind::undefined) ? Text() : repr_of(value);
}

Text repr_of(const Value& value) {
    Text text;
    write_repr(value, text);
    return text;
}

Value html_escaped(const Value& value) {
    if (value.is_safe()) return value;
    Text text;
    write_escaped(string_of(value).text(), html_escape, text);
    return Value(std::move(text)).with_safety(true);
}

Text json_of(const Value& value, const JsonStyle& style) {
    Text text;
    JsonWriter(style, text).write(value, 0);
    return text;
}

}  // namespace quern::llm::jinja

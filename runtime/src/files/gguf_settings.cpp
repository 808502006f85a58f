// GGUF's metadata: each setting is a key, a kind, and a number, a string or a list, whose items may be lists.
#include <algorithm>

#include "runtime/src/files/gguf.hpp"

namespace quern::detail {
namespace {

enum class Kind : std::uint32_t { u8, i8, u16, i16, u32, i32, f32, boolean, text, list, u64, i64, f64 };

using Scalar = std::variant<std::int64_t, double, std::string_view>;

Kind read_kind(GgufCursor& cursor) {
    const auto kind = cursor.number<Kind>();
    if (kind > Kind::f64)
        fail<FileError>("its metadata has a value of the unknown type {}", static_cast<std::uint32_t>(kind));
    return kind;
}

Scalar read_scalar(GgufCursor& cursor, Kind kind) {
    switch (kind) {
        case Kind::boolean:
            if (const std::int64_t flag = cursor.number<std::uint8_t>(); flag <= 1) return flag;
            throw FileError("its metadata has a boolean that is neither 0 nor 1");
        case Kind::u8:
            return std::int64_t{cursor.number<std::uint8_t>()};
        case Kind::i8:
            return std::int64_t{cursor.number<std::int8_t>()};
        case Kind::u16:
            return std::int64_t{cursor.number<std::uint16_t>()};
        case Kind::i16:
            return std::int64_t{cursor.number<std::int16_t>()};
        case Kind::u32:
            return std::int64_t{cursor.number<std::uint32_t>()};
        case Kind::i32:
            return std::int64_t{cursor.number<std::int32_t>()};
        case Kind::u64: {
            // As a signed integer, one of the upper half would pass for a small negative one.
            const auto number = cursor.number<std::uint64_t>();
            if (std::in_range<std::int64_t>(number)) return static_cast<std::int64_t>(number);
            return static_cast<double>(number);
        }
        case Kind::i64:
            return cursor.number<std::int64_t>();
        case Kind::f32:
            return double{cursor.number<float>()};
        case Kind::f64:
            return cursor.number<double>();
        default: {
            const std::string_view text = cursor.text();
            limits::check(text.size(), limits::gguf_string_bytes, "bytes in a string");
            return text;
        }
    }
}

/// What a list holds, with all the lists within it.
struct ListSurvey {
    /// Each inner list counts too.
    std::uint64_t items = 0;
    bool has_integers = false, has_reals = false, has_text = false;
};

/// Calls `visit` with each number or string. An inner list follows its parent's head directly, so a count of those
/// still to come replaces recursion.
template <class Visit>
ListSurvey walk_list(GgufCursor& cursor, const Visit& visit) {
    ListSurvey survey;
    for (std::uint64_t lists_left = 1; lists_left > 0; --lists_left) {
        const Kind kind = read_kind(cursor);
        const std::uint64_t count = cursor.count("list items", 1);
        limits::check(survey.items += count, limits::gguf_list_items, "items in a list");
        if (kind == Kind::list) {
            lists_left += count;
            continue;
        }
        (kind == Kind::text                       ? survey.has_text
         : kind == Kind::f32 || kind == Kind::f64 ? survey.has_reals
                                                  : survey.has_integers) = true;
        for (std::uint64_t i = 0; i < count; ++i) {
            const Scalar item = read_scalar(cursor, kind);
            survey.has_reals |= std::holds_alternative<double>(item);
            visit(item);
        }
    }
    return survey;
}

ListSurvey skip_list(GgufCursor& cursor) {
    return walk_list(cursor, [](const Scalar&) {});
}

template <class T, class Convert>
std::vector<T> list_of(GgufCursor cursor, std::uint64_t items, const Convert& convert) {
    std::vector<T> list;
    list.reserve(items);
    walk_list(cursor, [&](const Scalar& item) { list.emplace_back(convert(item)); });
    return list;
}

/// Empty for a list of lists that holds both strings and numbers, as no Metadata::Item can.
std::optional<Metadata::Item> read_list(GgufCursor& cursor) {
    const GgufCursor start = cursor;
    const auto [items, has_integers, has_reals, has_text] = skip_list(cursor);
    if (has_text && (has_integers || has_reals)) return {};
    if (has_text)
        return list_of<std::string>(start, items, [](const Scalar& item) { return std::get<std::string_view>(item); });
    if (!has_reals)
        return list_of<std::int64_t>(start, items, [](const Scalar& item) { return std::get<std::int64_t>(item); });
    return list_of<double>(start, items, [](const Scalar& item) {
        const auto* integer = std::get_if<std::int64_t>(&item);
        return integer != nullptr ? static_cast<double>(*integer) : std::get<double>(item);
    });
}

std::optional<Metadata::Item> read_item(GgufCursor& cursor) {
    const Kind kind = read_kind(cursor);
    if (kind == Kind::list) return read_list(cursor);
    const Scalar item = read_scalar(cursor, kind);
    if (kind == Kind::text) return std::string(std::get<std::string_view>(item));
    if (kind == Kind::boolean) return std::get<std::int64_t>(item) == 1;
    if (const auto* real = std::get_if<double>(&item)) return *real;
    return std::get<std::int64_t>(item);
}

bool is_list_of_lists(GgufCursor cursor) {
    if (read_kind(cursor) != Kind::list) return false;
    return read_kind(cursor) == Kind::list;
}

}  // namespace

void check_gguf_settings(GgufCursor& cursor, std::uint64_t count) {
    limits::check(count, limits::entries, "settings");
    std::vector<std::string_view> keys;
    for (std::uint64_t items = 0; keys.size() < count;) {
        limits::check(keys.emplace_back(cursor.text()).size(), limits::gguf_key_bytes, "bytes in a key");
        if (const Kind kind = read_kind(cursor); kind == Kind::list)
            limits::check(items += skip_list(cursor).items, limits::gguf_items, "items in all its lists");
        else
            read_scalar(cursor, kind);
    }
    std::ranges::sort(keys);
    if (const auto twice = std::ranges::adjacent_find(keys); twice != keys.end())
        fail<FileError>("its metadata has the key {} twice", in_quotes(*twice));
}

void read_gguf_settings(GgufCursor& cursor, std::uint64_t count, Header& header) {
    for (std::uint64_t i = 0; i < count; ++i) {
        const std::string_view key = cursor.text();
        GgufCursor start = cursor;
        if (auto item = read_item(cursor)) header.metadata.emplace(key, *std::move(item));
        if (is_list_of_lists(start))
            header.nested_lists.emplace(key, as_text(start.take(cursor.position() - start.position())));
    }
}

}  // namespace quern::detail

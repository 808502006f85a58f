#pragma once

#include <map>
#include <optional>
#include <string>
#include <type_traits>
#include <variant>

#include "quern/literal.hpp"
#include "quern/size.hpp"
#include "quern/type.hpp"

namespace quern {

/// An op's settings, as plain data that can be saved. They pass to and from a struct with a member such as
/// `void fields(auto visit) { visit("low", low), visit("high", high); }`.
struct Attributes {
    /// An entry. A field that is a bool or an enumeration is kept as an integer, and a Type as its name. A Literal
    /// is kept as a double, or as an integer if a double would round it.
    using Field = std::variant<std::int64_t, double, std::string, Size, Shape>;
    /// By the names that `fields` gives.
    std::map<std::string, Field, std::less<>> entries{};

    /// An entry for each field of `settings`.
    template <class Struct>
    static Attributes from(Struct settings) {
        Attributes attributes;
        settings.fields([&]<class T>(const char* name, const T& field) {
            if constexpr (std::is_same_v<T, Type>)
                attributes.entries.emplace(name, std::string(name_of(field)));
            else if constexpr (std::is_same_v<T, Literal>)
                attributes.set_literal(name, field);
            else
                attributes.entries.emplace(name, static_cast<Stored<T>>(field));
        });
        return attributes;
    }

    /// Fields without an entry keep their defaults. Throws a GraphError for an entry that its field cannot hold.
    template <class Struct>
    Struct as() const {
        Struct settings;
        settings.fields([&]<class T>(const char* name, T& field) {
            if constexpr (std::is_same_v<T, Literal>)
                field = literal(name).value_or(field);
            else if (const Field* entry = find(name, Field(Stored<T>{}).index()))
                assign(name, field, std::get<Stored<T>>(*entry));
        });
        return settings;
    }

    /// Writes and reads one entry that holds a Literal, for settings whose names no struct fixes. An entry that is
    /// absent gives nothing, and one that is no number a GraphError.
    void set_literal(std::string name, const Literal& number);
    std::optional<Literal> literal(std::string_view name) const;

    /// Whether all entries are equal.
    bool operator==(const Attributes&) const = default;

private:
    template <class T>
    using Number = std::conditional_t<std::is_floating_point_v<T>, double, std::int64_t>;
    template <class T>
    using Stored =
        std::conditional_t<std::is_same_v<T, Type>, std::string, std::conditional_t<std::is_class_v<T>, T, Number<T>>>;

    const Field* find(std::string_view name, std::size_t kind) const;
    template <class T>
    static void assign(std::string_view name, T& field, const Stored<T>& value) {
        field = static_cast<T>(value);
        if constexpr (std::is_same_v<Stored<T>, std::int64_t>)
            if (static_cast<std::int64_t>(field) != value) refuse(name, std::to_string(value));
    }
    static void assign(std::string_view name, Type& field, const std::string& value);
    [[noreturn]] static void refuse(std::string_view name, std::string_view value);
};

}  // namespace quern

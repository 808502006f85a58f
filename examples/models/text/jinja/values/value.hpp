// The Python values that a template can hold. Only objects change, as jinja2's immutable sandbox has it.
#pragma once

#include <concepts>
#include <functional>
#include <map>
#include <variant>

#include "models/text/jinja/values/shared.hpp"
#include "models/text/jinja/values/text.hpp"

namespace quern::llm::jinja {

class Dict;
class Object;
class Value;
using List = Vector<Value>;

enum class Kind : std::uint8_t {
    undefined,
    none,
    boolean,
    integer,
    floating,
    string,
    list,
    tuple,
    range,
    /// What a dict's keys(), values() and items() give.
    view,
    dict,
    // The rest are Objects.
    generator,
    name_space,
    loop,
    function
};

struct Range {
    std::int64_t start, step;
    std::size_t count;

    /// `step` must not be zero.
    static Range between(std::int64_t start, std::int64_t stop, std::int64_t step);
    std::int64_t at(std::size_t index) const { return static_cast<std::int64_t>(start + step * index); }
};

/// Cheap to copy. Asking one for what its kind lacks is a Failure.
class Value {
public:
    /// None.
    Value() = default;
    Value(std::same_as<bool> auto truth) : kind_(Kind::boolean), data_(std::int64_t{truth}) {}
    Value(std::signed_integral auto number) : kind_(Kind::integer), data_(std::int64_t{number}) {}
    Value(std::same_as<double> auto number) : kind_(Kind::floating), data_(without_nan(number)) {}
    Value(Text text) : Value(Shared(std::move(text))) {}
    Value(Shared<Character> text) : kind_(Kind::string), data_(std::move(text)) {}
    Value(List items, Kind kind = Kind::list);
    Value(Shared<Value> items, Kind kind) : kind_(kind), data_(std::move(items)) {}
    Value(Range range) : kind_(Kind::range), data_(range) {}
    Value(Dict dict);
    Value(std::shared_ptr<Object> object, Kind kind) : kind_(kind), data_(std::move(object)) {}
    /// It prints as nothing. Most other uses fail, and give the reason.
    static Value undefined(std::string_view reason);

    Kind kind() const { return kind_; }
    bool is(std::same_as<Kind> auto... kinds) const { return ((kind_ == kinds) || ...); }
    bool is_whole() const { return is(Kind::boolean, Kind::integer); }
    bool is_number() const { return is_whole() || is(Kind::floating); }
    /// Whether it has a size, and items by position.
    bool is_indexed() const { return is(Kind::string, Kind::list, Kind::tuple, Kind::range); }
    std::string_view type_name() const;
    /// How many containers deep it is.
    int depth() const;

    bool truth() const;
    std::int64_t integer() const;
    double real() const;
    /// A string's characters. It pays for one pass over them, which `characters` leaves to the caller.
    TextView text() const;
    const Shared<Character>& characters() const;
    /// Those of a list, a tuple or a view.
    const Shared<Value>& items() const;
    const Range& range() const { return std::get<Range>(data_); }
    const Dict& dict() const;
    /// Null for the other kinds.
    Object* object() const;

    /// What a loop over it would give, for any kind but an Object.
    std::size_t size() const;
    Value at(std::size_t index) const;
    /// A string of `part`, which must lie in this one's characters.
    Value substring(TextView part) const;

    /// Whether it is a string that has passed `safe` or `escape`. Adding another to it escapes that one for HTML.
    bool is_safe() const { return is_safe_; }
    Value with_safety(bool is_safe) const;
    /// That of a number's digits, since a number may be read from a message.
    Origin origin() const { return origin_; }
    Value with_origin(Origin origin) const;

    /// Fails as "a list is not `expected`".
    [[noreturn]] void reject(std::string_view expected) const;
    void require_defined() const;

private:
    static double without_nan(double number);

    Kind kind_ = Kind::none;
    bool is_safe_ = false;
    Origin origin_ = Origin::markup;
    std::variant<std::int64_t, double, Range, Shared<Character>, Shared<Value>, std::shared_ptr<const Dict>,
                 std::shared_ptr<Object>>
        data_;
};

/// The depth of a container of `values`. It is limited, since printing, comparing and freeing all recurse.
int depth_around(std::span<const Value> values);

/// It keeps the order in which its keys came.
class Dict {
public:
    const List& keys() const { return keys_; }
    const List& values() const { return values_; }
    std::size_t size() const { return keys_.size(); }
    int depth() const { return depth_; }

    const Value* find(const Value& key) const;
    void set(const Value& key, Value value);

private:
    std::optional<std::size_t> place_of(const Value& key, std::size_t hash) const;

    List keys_, values_;
    int depth_ = 1;
    std::multimap<std::size_t, std::size_t, std::less<>, Metered<std::pair<const std::size_t, std::size_t>>>
        places_by_hash_;
};

/// Gives an item at each call, and then none.
using Stream = std::function<std::optional<Value>()>;

Stream stream_of(const Value& iterable);
List list_of(const Value& iterable);
/// A dict's keys with their values, as tuples.
List pairs_of(const Dict& dict);

}  // namespace quern::llm::jinja

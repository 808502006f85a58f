#include "models/text/jinja/values/value.hpp"

#include <array>
#include <cmath>

#include "models/text/jinja/values/comparison.hpp"
#include "models/text/jinja/values/failure.hpp"
#include "models/text/jinja/values/object.hpp"

namespace quern::llm::jinja {

Range Range::between(std::int64_t start, std::int64_t stop, std::int64_t step) {
    // Unsigned, since the distance may need all 64 bits.
    const std::size_t from = start, to = stop, stride = step;
    if (step > 0) return {start, step, start < stop ? (to - from - 1) / stride + 1 : 0};
    return {start, step, start > stop ? (from - to - 1) / -stride + 1 : 0};
}

Value::Value(List items, Kind kind) : kind_(kind) {
    const int depth = depth_around(items);
    data_ = Shared(std::move(items), depth);
}

Value::Value(Dict dict) : kind_(Kind::dict), data_(std::shared_ptr<const Dict>(make_metered<Dict>(std::move(dict)))) {}

Value Value::undefined(std::string_view reason) {
    Value value(text_of(reason));
    value.kind_ = Kind::undefined;
    return value;
}

/// Python's containers find a NaN by its address, and sort it by accident.
double Value::without_nan(double number) {
    if (std::isnan(number)) unsupported("NaN");
    return number;
}

std::string_view Value::type_name() const {
    constexpr std::array names{"an undefined value",
                               "None",
                               "a boolean",
                               "an integer",
                               "a float",
                               "a string",
                               "a list",
                               "a tuple",
                               "a range",
                               "a view of a dict",
                               "a dict",
                               "a generator",
                               "a namespace",
                               "a loop",
                               "a function"};
    return names[static_cast<std::size_t>(kind_)];
}

int Value::depth() const {
    if (is(Kind::list, Kind::tuple, Kind::view)) return items().depth();
    if (is(Kind::dict)) return dict().depth();
    return object() ? object()->depth() : 0;
}

bool Value::truth() const {
    if (is(Kind::none)) return false;
    if (is_number()) return real() != 0;
    return object() || size() > 0;
}

std::int64_t Value::integer() const {
    if (!is_whole()) reject("an integer");
    return std::get<std::int64_t>(data_);
}

double Value::real() const {
    if (!is_number()) reject("a number");
    return is_whole() ? static_cast<double>(integer()) : std::get<double>(data_);
}

TextView Value::text() const {
    spend(characters().size() / 4);
    return characters().view();
}

const Shared<Character>& Value::characters() const {
    if (!is(Kind::string)) reject("a string");
    return std::get<Shared<Character>>(data_);
}

const Shared<Value>& Value::items() const {
    if (!is(Kind::list, Kind::tuple, Kind::view)) reject("a list");
    return std::get<Shared<Value>>(data_);
}

const Dict& Value::dict() const {
    if (!is(Kind::dict)) reject("a dict");
    return *std::get<std::shared_ptr<const Dict>>(data_);
}

Object* Value::object() const {
    const auto* object = std::get_if<std::shared_ptr<Object>>(&data_);
    return object ? object->get() : nullptr;
}

std::size_t Value::size() const {
    if (is(Kind::undefined)) return 0;
    if (is(Kind::string)) return characters().size();
    if (is(Kind::range)) return range().count;
    if (is(Kind::dict)) return dict().size();
    if (!is(Kind::list, Kind::tuple, Kind::view)) reject("a sequence");
    return items().size();
}

Value Value::at(std::size_t index) const {
    spend();
    if (is(Kind::string)) return characters().part(index, 1);
    if (is(Kind::range)) return range().at(index);
    return is(Kind::dict) ? dict().keys()[index] : items().view()[index];
}

Value Value::substring(TextView part) const {
    return Value(characters().part(part.data() - characters().view().data(), part.size())).with_safety(is_safe_);
}

Value Value::with_safety(bool is_safe) const {
    Value value = *this;
    value.is_safe_ = is_safe;
    return value;
}

Value Value::with_origin(Origin origin) const {
    Value value = *this;
    value.origin_ = std::max(origin_, origin);
    return value;
}

void Value::reject(std::string_view expected) const {
    require_defined();
    fail("{} is not {}", type_name(), expected);
}

void Value::require_defined() const {
    if (is(Kind::undefined)) fail("{}", utf8_of(std::get<Shared<Character>>(data_).view()));
}

int depth_around(std::span<const Value> values) {
    constexpr int deepest = 64;
    int depth = 0;
    for (const Value& value : values) depth = std::max(depth, value.depth());
    if (depth >= deepest) fail("a value is nested more than {} deep", deepest);
    return depth + 1;
}

const Value* Dict::find(const Value& key) const {
    const std::optional<std::size_t> place = place_of(key, hash_of(key));
    return place ? &values_[*place] : nullptr;
}

void Dict::set(const Value& key, Value value) {
    depth_ = std::max({depth_, depth_around({&key, 1}), depth_around({&value, 1})});
    const std::size_t hash = hash_of(key);
    if (const std::optional<std::size_t> place = place_of(key, hash)) {
        values_[*place] = std::move(value);
    } else {
        places_by_hash_.emplace(hash, size());
        keys_.push_back(key);
        values_.push_back(std::move(value));
    }
}

std::optional<std::size_t> Dict::place_of(const Value& key, std::size_t hash) const {
    for (auto [entry, end] = places_by_hash_.equal_range(hash); entry != end; ++entry)
        if (equal(keys_[entry->second], key)) return entry->second;
    return std::nullopt;
}

Stream stream_of(const Value& iterable) {
    if (iterable.is(Kind::generator)) return [iterable] { return iterable.object()->next(); };
    return [iterable, size = iterable.size(), index = std::size_t{0}]() mutable {
        return index < size ? std::optional(iterable.at(index++)) : std::nullopt;
    };
}

List list_of(const Value& iterable) {
    List items;
    for (const Stream next = stream_of(iterable); const std::optional<Value> item = next();) items.push_back(*item);
    return items;
}

List pairs_of(const Dict& dict) {
    spend(dict.size());
    List pairs;
    for (std::size_t i = 0; i < dict.size(); ++i)
        pairs.emplace_back(List{dict.keys()[i], dict.values()[i]}, Kind::tuple);
    return pairs;
}

}  // namespace quern::llm::jinja

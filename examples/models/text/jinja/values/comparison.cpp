#include "models/text/jinja/values/comparison.hpp"

#include "models/text/jinja/values/failure.hpp"

namespace quern::llm::jinja {
namespace {

/// Python compares an integer with a float exactly.
long double exactly(const Value& number) {
    return number.is_whole() ? static_cast<long double>(number.integer()) : number.real();
}

std::size_t equal_items_at_start(const Value& left, const Value& right) {
    std::size_t count = 0;
    while (count < std::min(left.size(), right.size()) && equal(left.at(count), right.at(count))) ++count;
    return count;
}

bool equal_dicts(const Dict& left, const Dict& right) {
    if (left.size() != right.size()) return false;
    for (std::size_t i = 0; i < left.size(); ++i) {
        const Value* other = right.find(left.keys()[i]);
        if (!other || !equal(left.values()[i], *other)) return false;
    }
    return true;
}

bool precedes(const Value& left, const Value& right) {
    spend();
    if (left.is_number() && right.is_number()) return exactly(left) < exactly(right);
    if (left.kind() != right.kind() || !left.is(Kind::string, Kind::list, Kind::tuple)) {
        left.require_defined();
        right.require_defined();
        fail("{} and {} have no order", left.type_name(), right.type_name());
    }
    if (left.is(Kind::string)) return std::ranges::lexicographical_compare(left.text(), right.text());
    const std::size_t alike = equal_items_at_start(left, right);
    if (alike == std::min(left.size(), right.size())) return left.size() < right.size();
    return precedes(left.at(alike), right.at(alike));
}

bool contains(const Value& container, const Value& item) {
    if (container.is(Kind::string)) return find_first(container.text(), item.text()).has_value();
    if (container.is(Kind::dict)) return container.dict().find(item) != nullptr;
    for (const Stream next = stream_of(container); const std::optional<Value> candidate = next();)
        if (equal(*candidate, item)) return true;
    return false;
}

}  // namespace

bool holds(const Value& left, Relation relation, const Value& right) {
    switch (relation) {
        case Relation::equal:
            return equal(left, right);
        case Relation::unequal:
            return !equal(left, right);
        case Relation::less:
            return precedes(left, right);
        case Relation::at_most:
            return !precedes(right, left);
        case Relation::greater:
            return precedes(right, left);
        case Relation::at_least:
            return !precedes(left, right);
        case Relation::in:
            return contains(right, left);
        case Relation::not_in:
            return !contains(right, left);
    }
    return false;
}

bool equal(const Value& left, const Value& right) {
    spend();
    if (left.is_number() && right.is_number()) return exactly(left) == exactly(right);
    if (left.kind() != right.kind()) return false;
    if (left.is(Kind::view, Kind::function)) unsupported(fmt::format("comparing {} with another", left.type_name()));
    if (left.is(Kind::dict)) return equal_dicts(left.dict(), right.dict());
    if (!left.is_indexed()) return left.object() == right.object();
    if (left.size() != right.size()) return false;
    if (left.is(Kind::string)) return starts_with(left.characters().view(), right.characters().view());
    return equal_items_at_start(left, right) == left.size();
}

bool is_hashable(const Value& value) {
    spend();
    if (value.is(Kind::tuple)) return std::ranges::all_of(value.items().view(), is_hashable);
    return !value.is(Kind::list, Kind::dict, Kind::view);
}

std::size_t hash_of(const Value& key) {
    if (key.is_number()) return std::hash<double>()(key.real());
    std::size_t hash = 0;
    const auto mix = [&](std::size_t part) { hash = hash * 1'000'003 + part; };
    if (key.is(Kind::string)) {
        for (const Character character : key.text()) mix(character.code());
    } else if (key.is(Kind::tuple)) {
        for (std::size_t i = 0; i < key.size(); ++i) mix(hash_of(key.at(i)));
    } else if (!key.is(Kind::none, Kind::undefined)) {
        unsupported(fmt::format("{} as a key", key.type_name()));
    }
    return hash;
}

}  // namespace quern::llm::jinja

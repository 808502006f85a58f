
#include "models/text/jinja/builtins/builtins.hpp"
#include "models/text/jinja/values/arithmetic.hpp"
#include "models/text/jinja/values/comparison.hpp"
#include "models/text/jinja/values/failure.hpp"
#include "models/text/jinja/values/object.hpp"

namespace quern::llm::jinja {
namespace {

std::optional<Value> find_attribute(const Value& subject, const Value& name) {
    if (!name.is(Kind::string)) return std::nullopt;
    return subject.object() ? subject.object()->attribute(name) : find_method(subject, utf8_of(name.text()));
}

std::optional<Value> find_item(const Value& subject, const Value& key) {
    if (subject.is(Kind::dict)) {
        const Value* value = is_hashable(key) ? subject.dict().find(key) : nullptr;
        return value ? std::optional(*value) : std::nullopt;
    }
    if (!subject.is_indexed() || !key.is_whole()) return std::nullopt;
    const std::int64_t size = std::ssize(subject), index = key.integer() + (key.integer() < 0 ? size : 0);
    if (index < 0 || index >= size) return std::nullopt;
    return subject.is_safe() ? subject.at(index).with_safety(true) : subject.at(index);
}

Value missing_part(const Value& subject, const Value& key) {
    if (!key.is(Kind::string)) return Value::undefined(fmt::format("{} has no such item", subject.type_name()));
    return Value::undefined(fmt::format("{} has no '{:.80}'", subject.type_name(), utf8_of(key.text())));
}

Range positions_of(std::int64_t size, const Value& start, const Value& stop, const Value& step) {
    const std::int64_t stride = step.is(Kind::none) ? 1 : std::clamp(step.integer(), -size - 1, size + 1);
    if (stride == 0) fail("a slice's step is zero");
    const std::int64_t lowest = stride > 0 ? 0 : -1, highest = size + lowest;
    const auto position = [&](const Value& index, std::int64_t otherwise) {
        if (index.is(Kind::none)) return otherwise;
        return std::clamp(index.integer() + (index.integer() < 0 ? size : 0), lowest, highest);
    };
    return Range::between(position(start, stride > 0 ? lowest : highest), position(stop, stride > 0 ? highest : lowest),
                          stride);
}

template <class Item>
Vector<Item> picked(const Shared<Item>& items, const Range& positions) {
    Vector<Item> result;
    result.reserve(positions.count);
    for (std::size_t i = 0; i < positions.count; ++i) result.push_back(items.view()[positions.at(i)]);
    return result;
}

}  // namespace

Value attribute_of(const Value& subject, const Value& name) {
    subject.require_defined();
    if (std::optional<Value> attribute = find_attribute(subject, name)) return *std::move(attribute);
    if (std::optional<Value> item = find_item(subject, name)) return *std::move(item);
    return missing_part(subject, name);
}

Value item_of(const Value& subject, const Value& key) {
    subject.require_defined();
    if (std::optional<Value> item = find_item(subject, key)) return *std::move(item);
    if (std::optional<Value> attribute = find_attribute(subject, key)) return *std::move(attribute);
    return missing_part(subject, key);
}

Value slice_of(const Value& subject, const Value& start, const Value& stop, const Value& step) {
    if (!subject.is_indexed()) subject.reject("a string or a list");
    const Range positions = positions_of(std::ssize(subject), start, stop, step);
    if (subject.is(Kind::range)) {
        const std::int64_t stride = calculate(subject.range().step, Operator::multiply, positions.step).integer();
        return Range{positions.count > 0 ? subject.range().at(positions.start) : 0, stride, positions.count};
    }
    if (subject.is(Kind::string)) {
        if (positions.step != 1) return Value(picked(subject.characters(), positions)).with_safety(subject.is_safe());
        return subject.substring(subject.characters().view().subspan(positions.start, positions.count));
    }
    if (positions.step != 1) return {picked(subject.items(), positions), subject.kind()};
    return {subject.items().part(positions.start, positions.count), subject.kind()};
}

}  // namespace quern::llm::jinja

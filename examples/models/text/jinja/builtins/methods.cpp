#include <set>

#include "models/text/jinja/builtins/builtins.hpp"
#include "models/text/jinja/values/comparison.hpp"
#include "models/text/jinja/values/failure.hpp"
#include "models/text/jinja/values/object.hpp"

namespace quern::llm::jinja {
namespace {

Value count_items(const Value& self, Arguments& arguments) {
    const Value wanted = arguments.take("value");
    return std::ranges::count_if(list_of(self), [&](const Value& item) { return equal(item, wanted); });
}

Value index_of_item(const Value& self, Arguments& arguments) {
    const Value wanted = arguments.take("value");
    for (std::int64_t at = 0; at < std::ssize(self); ++at)
        if (equal(self.at(at), wanted)) return at;
    fail("'index' does not find its item");
}

Value get_or_default(const Value& self, Arguments& arguments) {
    const Value* value = self.dict().find(arguments.take("key"));
    const Value otherwise = arguments.take("default", {});
    return value ? *value : otherwise;
}

const Builtins* methods_of(Kind kind) {
    constexpr Builtin copy = [](const Value& self, Arguments&) { return self; };
    static const Builtins tuple{{"count", count_items}, {"index", index_of_item}};
    static const Builtins list{{"copy", copy}, {"count", count_items}, {"index", index_of_item}};
    static const Builtins dict{
        {"copy", copy},
        {"fromkeys", nullptr},
        {"get", get_or_default},
        {"items", [](const Value& self, Arguments&) { return Value(pairs_of(self.dict()), Kind::view); }},
        {"keys", [](const Value& self, Arguments&) { return Value(self.dict().keys(), Kind::view); }},
        {"values", [](const Value& self, Arguments&) { return Value(self.dict().values(), Kind::view); }}};
    if (kind == Kind::string) return &string_methods();
    return kind == Kind::list ? &list : kind == Kind::tuple ? &tuple : kind == Kind::dict ? &dict : nullptr;
}

using Names = std::set<std::string_view>;

bool would_change(const Value& subject, std::string_view method) {
    static const Names list{"append", "clear", "extend", "insert", "pop", "remove", "reverse", "sort"};
    static const Names dict{"clear", "pop", "popitem", "setdefault", "update"};
    return subject.is(Kind::list) ? list.contains(method) : subject.is(Kind::dict) && dict.contains(method);
}

/// Whether Python may have such an attribute, so that calling it undefined would be a guess.
bool is_beyond_reach(const Value& subject, std::string_view name) {
    static const Names number{"as_integer_ratio", "bit_count", "bit_length", "conjugate", "denominator",
                              "from_bytes",       "fromhex",   "hex",        "imag",      "is_integer",
                              "numerator",        "real",      "to_bytes"};
    if (subject.is_number()) return number.contains(name);
    static const Names range_or_view{"count", "index", "isdisjoint", "mapping", "start", "step", "stop"};
    if (subject.is(Kind::range, Kind::view)) return range_or_view.contains(name);
    return subject.is_safe();
}

}  // namespace

std::optional<Value> find_method(const Value& subject, std::string_view name) {
    if (is_beyond_reach(subject, name))
        unsupported(fmt::format("'{:.80}' of {}", name, subject.is_safe() ? "a safe string" : subject.type_name()));
    if (would_change(subject, name))
        return Value::undefined(fmt::format("a template may not change {} with '{}'", subject.type_name(), name));
    const Builtins* table = methods_of(subject.kind());
    if (!table || !table->contains(name)) return std::nullopt;
    return make_function(
        [subject, table, name = table->find(name)->first](Arguments arguments) {
            return call_builtin(*table, "method", name, subject, std::move(arguments));
        },
        depth_around({&subject, 1}));
}

}  // namespace quern::llm::jinja

// The filters of many items. Those that are lazy in jinja2 are so here, since a template can tell.
#include <numeric>

#include "models/text/jinja/builtins/builtins.hpp"
#include "models/text/jinja/values/arithmetic.hpp"
#include "models/text/jinja/values/comparison.hpp"
#include "models/text/jinja/values/failure.hpp"
#include "models/text/jinja/values/object.hpp"
#include "models/text/jinja/values/printing.hpp"
#include "models/text/jinja/values/unicode.hpp"

namespace quern::llm::jinja {
namespace {

/// The part of an item that a filter's `attribute` names, such as "function.name" or "calls.0". None names the item.
class Path {
public:
    explicit Path(const Value& attribute) {
        if (attribute.is(Kind::string)) {
            for (const TextView step : split(attribute.text(), text_of("."))) {
                const bool is_index = !step.empty() && std::ranges::all_of(step, is_decimal, &Character::code);
                steps_.push_back(is_index ? *read_number(step, Kind::integer) : attribute.substring(step));
            }
        } else if (!attribute.is(Kind::none)) {
            steps_.push_back(attribute);
        }
    }

    Value follow(Value item, const Value& otherwise = {}) const {
        for (const Value& step : steps_) {
            spend();
            item = item_of(item, step);
            if (item.is(Kind::undefined) && !otherwise.is(Kind::none)) item = otherwise;
        }
        return item;
    }

    /// What the item is sorted or told apart by.
    Value key_of(const Value& item, bool minds_case) const {
        const Value key = follow(item);
        return key.is(Kind::string) && !minds_case ? in_case(key.text(), Case::lower) : key;
    }

private:
    List steps_;
};

List sorted_by(const List& items, const std::function<Value(const Value&)>& key_of, bool descends) {
    List keys, sorted;
    for (const Value& item : items) keys.push_back(key_of(item));
    Vector<std::size_t> order(items.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](std::size_t a, std::size_t b) {
        return holds(keys[a], descends ? Relation::greater : Relation::less, keys[b]);
    });
    for (const std::size_t place : order) sorted.push_back(items[place]);
    return sorted;
}

/// A generator of what `step` makes of each item, if anything. `step` may hold the arguments.
Value lazily(const Value& subject, const Arguments& arguments, std::function<std::optional<Value>(const Value&)> step) {
    Stream results = [next = stream_of(subject.truth() ? subject : List()), step = std::move(step)] {
        while (const std::optional<Value> item = next())
            if (std::optional<Value> result = step(*item)) return result;
        return std::optional<Value>();
    };
    return make_generator(std::move(results), std::max(depth_around({&subject, 1}), arguments.depth()));
}

namespace filter {

Value length(const Value& subject, Arguments& /*arguments*/) { return std::ssize(subject); }

Value first(const Value& subject, Arguments& /*arguments*/) {
    return stream_of(subject)().value_or(Value::undefined("an empty sequence has no first item"));
}

Value last(const Value& subject, Arguments& /*arguments*/) {
    if (subject.size() == 0) return Value::undefined("an empty sequence has no last item");
    return subject.is_indexed() ? item_of(subject, -1) : subject.at(subject.size() - 1);
}

Value reverse(const Value& subject, Arguments& /*arguments*/) {
    if (subject.is(Kind::string)) return slice_of(subject, {}, {}, -1);
    if (subject.is(Kind::generator)) return slice_of(list_of(subject), {}, {}, -1);
    Stream backwards = [subject, left = subject.size()]() mutable {
        return left > 0 ? std::optional(subject.at(--left)) : std::nullopt;
    };
    return make_generator(std::move(backwards), depth_around({&subject, 1}));
}

Value items(const Value& subject, Arguments& /*arguments*/) {
    const Value pairs = subject.is(Kind::undefined) ? List() : pairs_of(subject.dict());
    return make_generator(stream_of(pairs), depth_around({&pairs, 1}));
}

Value join(const Value& subject, Arguments& arguments) {
    const Value separator = string_of(arguments.take("d", Text()));
    const Path path(arguments.take("attribute", {}));
    const List parts = list_of(subject);
    Text text;
    for (const Value& part : parts) {
        if (&part != parts.data()) text += separator.text();
        text += string_of(path.follow(part)).text();
    }
    return text;
}

Value sum(const Value& subject, Arguments& arguments) {
    const Path path(arguments.take("attribute", {}));
    Value total = arguments.take("start", 0);
    for (const Value& item : list_of(subject)) total = calculate(total, Operator::add, path.follow(item));
    return total;
}

template <Relation beats>
Value extreme(const Value& subject, Arguments& arguments) {
    const bool minds_case = arguments.take("case_sensitive", false).truth();
    const Path path(arguments.take("attribute", {}));
    std::optional<Value> best;
    for (const Value& item : list_of(subject))
        if (!best || holds(path.key_of(item, minds_case), beats, path.key_of(*best, minds_case))) best = item;
    return best.value_or(Value::undefined("an empty sequence has no least or greatest item"));
}

Value sort(const Value& subject, Arguments& arguments) {
    const bool descends = arguments.take("reverse", false).truth(),
               minds_case = arguments.take("case_sensitive", false).truth();
    const Value attributes = arguments.take("attribute", {});
    Vector<Path> paths;
    if (attributes.is(Kind::string))
        for (const TextView attribute : split(attributes.text(), text_of(",")))
            paths.emplace_back(attributes.substring(attribute));
    else
        paths.emplace_back(attributes);
    const auto key_of = [&](const Value& item) {
        List key;
        for (const Path& path : paths) key.push_back(path.key_of(item, minds_case));
        return key;
    };
    return sorted_by(list_of(subject), key_of, descends);
}

Value dictsort(const Value& subject, Arguments& arguments) {
    const bool minds_case = arguments.take("case_sensitive", false).truth();
    const std::string by = utf8_of(arguments.take("by", text_of("key")).text());
    if (by != "key" && by != "value") fail("'dictsort' sorts by 'key' or 'value', not '{:.80}'", by);
    const Path path(by == "key" ? 0 : 1);
    return sorted_by(
        pairs_of(subject.dict()), [&](const Value& pair) { return path.key_of(pair, minds_case); },
        arguments.take("reverse", false).truth());
}

Value unique(const Value& subject, Arguments& arguments) {
    const bool minds_case = arguments.take("case_sensitive", false).truth();
    Path path(arguments.take("attribute", {}));
    return lazily(subject, arguments, [minds_case, path, seen = Dict()](const Value& item) mutable {
        const std::size_t known = seen.size();
        seen.set(path.key_of(item, minds_case), {});
        return seen.size() > known ? std::optional(item) : std::nullopt;
    });
}

Value map(const Value& subject, Arguments& arguments) {
    if (arguments.has_positional()) {
        const Value name = arguments.take("filter");
        return lazily(subject, arguments, [name, rest = arguments.take_rest()](const Value& item) {
            return apply_filter(utf8_of(name.text()), item, rest);
        });
    }
    Path path(arguments.take("attribute"));
    const Value otherwise = arguments.take("default", {});
    return lazily(subject, arguments, [path, otherwise](const Value& item) { return path.follow(item, otherwise); });
}

template <bool keeps_those_that_pass, bool by_attribute>
Value select(const Value& subject, Arguments& arguments) {
    Path path(by_attribute ? arguments.take("attribute") : Value());
    const std::optional<Value> test = arguments.take_if_given("test");
    return lazily(subject, arguments, [path, test, rest = arguments.take_rest()](const Value& item) {
        const Value part = path.follow(item);
        const bool passes = test ? apply_test(utf8_of(test->text()), part, rest) : part.truth();
        return passes == keeps_those_that_pass ? std::optional(item) : std::nullopt;
    });
}

}  // namespace filter
}  // namespace

Builtins sequence_filters() {
    return {{"batch", nullptr},
            {"count", filter::length},
            {"dictsort", filter::dictsort},
            {"first", filter::first},
            {"groupby", nullptr},
            {"items", filter::items},
            {"join", filter::join},
            {"last", filter::last},
            {"length", filter::length},
            {"list", [](const Value& subject, Arguments&) -> Value { return list_of(subject); }},
            {"map", filter::map},
            {"max", filter::extreme<Relation::greater>},
            {"min", filter::extreme<Relation::less>},
            {"random", nullptr},
            {"reject", filter::select<false, false>},
            {"rejectattr", filter::select<false, true>},
            {"reverse", filter::reverse},
            {"select", filter::select<true, false>},
            {"selectattr", filter::select<true, true>},
            {"slice", nullptr},
            {"sort", filter::sort},
            {"sum", filter::sum},
            {"unique", filter::unique}};
}

}  // namespace quern::llm::jinja


#include "models/text/jinja/builtins/builtins.hpp"
#include "models/text/jinja/values/arithmetic.hpp"
#include "models/text/jinja/values/comparison.hpp"
#include "models/text/jinja/values/failure.hpp"
#include "models/text/jinja/values/printing.hpp"
#include "models/text/jinja/values/unicode.hpp"

namespace quern::llm::jinja {
namespace {

const Builtins& all_tests();

namespace test {

template <Kind... kinds>
Value is_of(const Value& subject, Arguments& /*arguments*/) {
    return subject.is(kinds...);
}

template <Kind... kinds>
Value is_not_of(const Value& subject, Arguments& /*arguments*/) {
    return !subject.is(kinds...);
}

template <bool truth>
Value is_boolean(const Value& subject, Arguments& /*arguments*/) {
    return subject.is(Kind::boolean) && subject.truth() == truth;
}

template <Relation relation>
Value relates(const Value& subject, Arguments& arguments) {
    return holds(subject, relation, arguments.take("seq"));
}

template <int remainder>
Value has_parity(const Value& subject, Arguments& /*arguments*/) {
    return equal(calculate(subject, Operator::remainder, 2), remainder);
}

Value divisibleby(const Value& subject, Arguments& arguments) {
    return equal(calculate(subject, Operator::remainder, arguments.take("num")), 0);
}

template <bool (*is_of_case)(TextView)>
Value has_case(const Value& subject, Arguments& /*arguments*/) {
    return is_of_case(string_of(subject).text());
}

Value sameas(const Value& subject, Arguments& arguments) {
    const Value other = arguments.take("other");
    if (subject.kind() != other.kind() || !equal(subject, other)) return false;
    // Whether two equal values are one object depends on what Python has cached.
    if (!subject.is(Kind::none, Kind::boolean) && !subject.object())
        unsupported(fmt::format("'sameas' of {} and an equal one", subject.type_name()));
    return true;
}

Value names_filter(const Value& subject, Arguments& /*arguments*/) { return is_filter(utf8_of(subject.text())); }

Value names_test(const Value& subject, Arguments& /*arguments*/) {
    return all_tests().contains(utf8_of(subject.text()));
}

}  // namespace test

const Builtins& all_tests() {
    using enum Kind;
    static const Builtins table{
        {"!=", test::relates<Relation::unequal>},
        {"<", test::relates<Relation::less>},
        {"<=", test::relates<Relation::at_most>},
        {"==", test::relates<Relation::equal>},
        {">", test::relates<Relation::greater>},
        {">=", test::relates<Relation::at_least>},
        {"boolean", test::is_of<boolean>},
        {"callable", test::is_of<function, loop, undefined>},
        {"defined", test::is_not_of<undefined>},
        {"divisibleby", test::divisibleby},
        {"eq", test::relates<Relation::equal>},
        {"equalto", test::relates<Relation::equal>},
        {"escaped", [](const Value& subject, Arguments&) -> Value { return subject.is_safe(); }},
        {"even", test::has_parity<0>},
        {"false", test::is_boolean<false>},
        {"filter", test::names_filter},
        {"float", test::is_of<floating>},
        {"ge", test::relates<Relation::at_least>},
        {"greaterthan", test::relates<Relation::greater>},
        {"gt", test::relates<Relation::greater>},
        {"in", test::relates<Relation::in>},
        {"integer", test::is_of<integer>},
        {"iterable", test::is_not_of<none, boolean, integer, floating, name_space, function>},
        {"le", test::relates<Relation::at_most>},
        {"lessthan", test::relates<Relation::less>},
        {"lower", test::has_case<is_lower>},
        {"lt", test::relates<Relation::less>},
        {"mapping", test::is_of<dict>},
        {"ne", test::relates<Relation::unequal>},
        {"none", test::is_of<none>},
        {"number", test::is_of<boolean, integer, floating>},
        {"odd", test::has_parity<1>},
        {"sameas", test::sameas},
        {"sequence", test::is_of<string, list, tuple, range, dict, undefined>},
        {"string", test::is_of<string>},
        {"test", test::names_test},
        {"true", test::is_boolean<true>},
        {"undefined", test::is_of<undefined>},
        {"upper", test::has_case<is_upper>}};
    return table;
}

}  // namespace

bool apply_test(std::string_view name, const Value& subject, Arguments arguments) {
    return call_builtin(all_tests(), "test", name, subject, std::move(arguments)).truth();
}

}  // namespace quern::llm::jinja

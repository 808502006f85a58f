// The fixture is written by tests/fixtures/make_jinja_cases.py.
#include <fstream>
#include <nlohmann/json.hpp>

#include "models/text/jinja/template.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/errors.hpp"

namespace quern::llm::jinja {
namespace {

Value from_json(const nlohmann::ordered_json& json) {
    if (json.is_null()) return {};
    if (json.is_number()) return json.get<std::int64_t>();
    if (json.is_string()) return text_of(json.get<std::string>());
    Dict parts;
    for (const auto& [key, part] : json.items()) parts.set(text_of(key), from_json(part));
    return json.is_array() ? Value(parts.values()) : Value(parts);
}

std::string rendered(const std::string& source, const Inputs& inputs = {}, const Limits& limits = {}) {
    return utf8_of(Template(source).render(inputs, limits));
}

std::string times(int count, const std::string& part) {
    std::string text;
    while (count-- > 0) text += part;
    return text;
}

TEST_CASE("templates give transformers' text, and fail where it does", "[jinja]") {
    const auto fixture = nlohmann::ordered_json::parse(std::ifstream(QUERN_FIXTURES "/jinja.json"));
    Inputs inputs;
    for (const auto& [name, value] : fixture.at("inputs").items()) inputs[name] = from_json(value);
    REQUIRE(!fixture.at("cases").empty());
    for (const auto& group : fixture.at("cases")) {
        for (const auto& example : group) {
            const auto source = example.at("template").get<std::string>();
            CAPTURE(source);
            if (example.at("text").is_null())
                CHECK_THROWS_AS(rendered(source, inputs), Failure);
            else
                CHECK(rendered(source, inputs) == example.at("text").get<std::string>());
        }
    }
}

TEST_CASE("what the interpreter lacks is named, with its line", "[jinja]") {
    CHECK_ERROR(Failure, "line 2: the tag 'include' is not supported", rendered("\n{% include 'a' %}"));
    CHECK_ERROR(Failure, "line 3: the filter 'wordwrap' is not supported", rendered("\n{{ 'a' ~\n'b' | wordwrap }}"));
    CHECK_ERROR(Failure, "there is no filter 'from_json'", rendered("{{ 'a' | from_json }}"));
    CHECK_ERROR(Failure, "the method 'swapcase' is not supported", rendered("{{ 'a'.swapcase() }}"));
    CHECK_ERROR(Failure, "the function 'cycler' is not supported", rendered("{{ cycler(1) }}"));
    CHECK_ERROR(Failure, "the format '%x' is not supported", rendered("{{ '%x' % 255 }}"));
    CHECK_ERROR(Failure, "'%Z' in strftime_now is not supported", rendered("{{ strftime_now('%Z') }}"));
    CHECK_ERROR(Failure, "printing a generator is not supported", rendered("{{ [1] | select }}"));
    CHECK_ERROR(Failure, "may not change a list with 'append'", rendered("{{ [].append(1) }}"));
    CHECK_ERROR(Failure, "it is not UTF-8 at byte 1", rendered("a\xFF"));
    for (const std::string number : {"2 ** 63", "9223372036854775807 + 1", "9223372036854775808", "1e19 | int",
                                     "(-9223372036854775807 - 1) // -1", "'99999999999999999999' | int"})
        CHECK_ERROR(Failure, "an integer of more than 64 bits", rendered("{{ " + number + " }}"));

    for (const std::string power : {"-2 ** x", "(1 - 3) ** x", "-0.0 ** x"})
        CHECK_ERROR(Failure, "a power of a negative number", rendered("{% set x = 2 %}{{ " + power + " }}"));

    const std::string in_loop =
        "{% set ns = namespace() %}{% for n in [1] %}{% macro m() %}{{ n }}{% endmacro %}"
        "{% set ns.m, ns.loop = m, loop %}{% endfor %}";
    CHECK_ERROR(Failure, "after its block has ended", rendered(in_loop + "{{ ns.m() }}"));
    CHECK_ERROR(Failure, "after its loop has ended", rendered(in_loop + "{{ ns.loop.last }}"));
    CHECK(rendered("{% if false %}{{ 'a' | wordwrap }}{% endif %}b") == "b");
}

TEST_CASE("strftime_now gives the date", "[jinja]") {
    CHECK_THAT(rendered("{{ strftime_now('%Y-%m-%d, %-d %b é 100%%') }}"),
               Catch::Matchers::Matches(R"(2\d{3}-[01]\d-[0-3]\d, [1-9]\d? [A-Z][a-z]{2} é 100%)"));
}

TEST_CASE("a message's characters stay its own", "[jinja]") {
    // Those of the message are shown, and each of the template's as a dot.
    const auto shown = [](const std::string& source, const char* message) {
        Text text = Template(source).render({{"m", text_of(message, Origin::message)}});
        for (Character& character : text)
            if (character.origin() == Origin::markup) character = U'.';
        return utf8_of(text);
    };
    CHECK(shown("{{ 'x' + m ~ 'y' }}{{ m * 2 }}", "ab") == ".ab.abab");
    CHECK(shown("{{ ('x' + m)[::-1] }}{{ ('x' + m)[:2] }}{{ m[1] }}", "ab") == "ba..ab");
    CHECK(shown("{{ m.split(',') | join('-') }}{{ m.partition(',') | join }}", "a,b") == "a.ba,b");
    CHECK(shown("{{ m | replace('b', 'xx') }}{{ 'x-y'.replace('-', m) }}", "abc") == "a..c.abc.");
    CHECK(shown("{{ m | trim | upper }}{{ m | title }}{{ m | center(5) }}", " ß ") == "SS SS . ß .");
    CHECK(shown("{{ {m: [m]} | tojson }}{{ [m] }}{{ m | e }}", "<\n") == "..<\\n.....<\\n.....<\\n..&lt;\n");
    CHECK(shown("{{ 'x%s' % m }}{{ 'x{}'.format(m) }}{{ m.format('y') }}{{ m | format }}", "a{}") == ".a{}.a{}a.a{}");
    CHECK(shown("{{ m | indent(1) }}{{ strftime_now(m) }}", "a\n%%") == "a\n.%%a\n%");
    CHECK(shown("{% macro f(a) %}x{{ a }}{% endmacro %}{% set s %}{{ f(m) }}{% endset %}{{ s }}", "ab") == ".ab");
    CHECK(shown("{% for c in m | sort %}{{ c }}x{% endfor %}", "ba") == "a.b.");
    CHECK(shown("{{ m | int + 1 }}x{{ '%d' % (m | float) }}", "41") == "42.41");
}

TEST_CASE("a template's steps, memory, output and depth are bounded", "[jinja]") {
    const auto check = [](const char* cause, const std::string& source) {
        CAPTURE(source.substr(0, 200));
        CHECK_ERROR(Failure, cause,
                    rendered(source, {}, {.steps = 100'000, .bytes = 1 << 20, .output_characters = 1000}));
    };
    const auto again = [](const std::string& first, const std::string& next, int count = 100'000) {
        return fmt::format(
            "{{% set ns = namespace(a={}) %}}{{% for n in range({}) %}}{{% set ns.a = {} %}}{{% endfor %}}", first,
            count, next);
    };
    check("more than 100000 steps", "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}");
    check("more than 100000 steps", again("1", "[ns.a, ns.a]", 60) + "{{ ns.a == ns.a }}");
    check("more than 100000 steps", "{{ 'a' * 9999 + 'b' in 'a' * 20000 }}");
    check("more than 100000 steps", "{{ 'a' | center(2 ** 62) }}");
    check("more than 1048576 bytes", again("'ab'", "ns.a + ns.a"));
    check("more than 1048576 bytes", "{{ [1] * 2 ** 62 }}");
    check("more than 1000 characters", "{% for n in range(1001) %}a{% endfor %}");
    for (const char* wrapped : {"[ns.a]", "{'a': ns.a}", "ns.a | select", "[ns.a.count]"})
        check("nested more than 64 deep", again("[1]", wrapped));
    check("too deeply", "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}");
    check("too deeply", "{% for n in [1] recursive %}{{ loop([1]) }}{% endfor %}");
    check("too deeply", times(5000, "{% if true %}"));
    check("too deeply", "{% set " + times(5000, "(") + " %}");
    for (const char* link : {"(", "[", "-", "not ", "1 + ", "a | d(", "1 if 0 else "})
        check("too deeply", "{{ " + times(5000, link) + "1 }}");
}

TEST_CASE("gathering and cutting take linear time", "[jinja]") {
    constexpr int count = 5000;
    const std::string source = R"({% set ns = namespace(text='', list=[]) %}
        {%- for n in range(count) %}
            {%- set ns.text = ns.text + 'twenty' ~ ' characters...' %}
            {%- set ns.list = ns.list + [ns.text[-1]] %}
            {%- if ns.list[1:] | length != n or not ns.text.endswith('.') %}wrong{% endif %}
        {%- endfor %}
        {{- ns.text | length }})";
    CHECK(rendered(source, {{"count", count}}, {.steps = 100 * count}) == "100000");
}

}  // namespace
}  // namespace quern::llm::jinja

#include <array>
#include <ctime>

#include "models/text/jinja/builtins/builtins.hpp"
#include "models/text/jinja/values/failure.hpp"
#include "models/text/jinja/values/printing.hpp"

namespace quern::llm::jinja {
namespace {
namespace global {

Value range(const Value& /*subject*/, Arguments& arguments) {
    const List bounds = arguments.take_positional();
    if (bounds.empty() || bounds.size() > 3) fail("'range' takes one to three arguments");
    const std::int64_t step = bounds.size() == 3 ? bounds[2].integer() : 1;
    if (step == 0) fail("a range's step is zero");
    const Range range = bounds.size() == 1 ? Range::between(0, bounds[0].integer(), 1)
                                           : Range::between(bounds[0].integer(), bounds[1].integer(), step);
    constexpr std::size_t sandbox_limit = 100'000;
    if (range.count > sandbox_limit) fail("a range has more than {} items", sandbox_limit);
    return range;
}

Value dict(const Value& /*subject*/, Arguments& arguments) {
    const Value source = arguments.has_positional() ? arguments.take("source") : List();
    source.require_defined();
    Dict result;
    for (const List& pairs :
         {source.is(Kind::dict) ? pairs_of(source.dict()) : list_of(source), pairs_of(arguments.take_all_named())}) {
        for (const Value& pair : pairs) {
            const List parts = list_of(pair);
            if (parts.size() != 2) fail("a dict is made of pairs, but an item has {} parts", parts.size());
            result.set(parts[0], parts[1]);
        }
    }
    return result;
}

Value raise_exception(const Value& /*subject*/, Arguments& arguments) {
    throw Refusal(fmt::format("{:.2000}", utf8_of(string_of(arguments.take("message")).text())));
}

/// Only the directives that Python leaves to C, and on which C libraries agree.
std::string date_field(char32_t directive, bool is_padded, const std::tm& date) {
    if (std::u32string_view(U"aAbBcCdDeFgGhHIjmMnprRStTuUVwWxXyY%").find(directive) == std::u32string_view::npos) {
        const Character letter = directive;
        unsupported(fmt::format("'%{}' in strftime_now", utf8_of({&letter, 1})));
    }
    const std::array<char, 3> pattern{'%', static_cast<char>(directive)};
    std::array<char, 64> buffer{};
    std::string field(buffer.data(), std::strftime(buffer.data(), buffer.size(), pattern.data(), &date));
    if (!is_padded && field.find_first_not_of(" 0123456789") == std::string::npos)
        return std::to_string(std::stoi(field));
    return field;
}

Value strftime_now(const Value& /*subject*/, Arguments& arguments) {
    const TextView pattern = arguments.take("format").text();
    spend(pattern.size());
    const std::time_t now = std::time(nullptr);
    std::tm date{};
    localtime_r(&now, &date);
    Text text;
    for (std::size_t at = 0; at < pattern.size(); ++at) {
        if (pattern[at] != U'%' || at + 1 == pattern.size()) {
            text.push_back(pattern[at]);
            continue;
        }
        const bool is_padded = pattern[at + 1] != U'-' || at + 2 == pattern.size();
        at += is_padded ? 1 : 2;
        text += text_of(date_field(pattern[at].code(), is_padded, date), pattern[at].origin());
    }
    return text;
}

}  // namespace global
}  // namespace

Globals::~Globals() {
    for (const std::shared_ptr<Namespace>& space : namespaces_) space->clear();
}

std::optional<Value> Globals::find(std::string_view name) {
    static const Builtins table{{"cycler", nullptr},
                                {"dict", global::dict},
                                {"joiner", nullptr},
                                {"lipsum", nullptr},
                                {"raise_exception", global::raise_exception},
                                {"range", global::range},
                                {"self", nullptr},
                                {"strftime_now", global::strftime_now}};
    if (name == "namespace") return make_function([this](Arguments arguments) { return make_namespace(arguments); });
    const auto entry = table.find(name);
    if (entry == table.end()) return std::nullopt;
    return make_function([name = entry->first](Arguments arguments) {
        return call_builtin(table, "function", name, {}, std::move(arguments));
    });
}

Value Globals::make_namespace(Arguments& arguments) {
    const Value attributes = global::dict({}, arguments);
    arguments.finish("namespace");
    const std::shared_ptr<Namespace> space = namespaces_.emplace_back(make_metered<Namespace>());
    for (std::size_t i = 0; i < attributes.size(); ++i) space->set(attributes.at(i), attributes.dict().values()[i]);
    return {space, Kind::name_space};
}

}  // namespace quern::llm::jinja

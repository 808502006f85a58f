#include "models/text/jinja/values/arguments.hpp"

#include "models/text/jinja/values/failure.hpp"

namespace quern::llm::jinja {

void Arguments::add(const Value& name, Value value) {
    if (!name.is(Kind::string)) name.reject("the name of an argument");
    if (named_.find(name)) fail("the argument '{:.80}' is given twice", utf8_of(name.text()));
    named_.set(name, std::move(value));
}

Value Arguments::take(std::string_view name) {
    std::optional<Value> value = take_if_given(name);
    if (!value) fail("the argument '{}' is missing", name);
    return *std::move(value);
}

Value Arguments::take(std::string_view name, Value otherwise) {
    return take_if_given(name).value_or(std::move(otherwise));
}

std::optional<Value> Arguments::take_if_given(std::string_view name) {
    return has_positional() ? positional_[taken_++] : take_named(name);
}

std::optional<Value> Arguments::take_named(std::string_view name) {
    if (named_.size() == 0) return std::nullopt;
    const Value key = text_of(name);
    const Value* value = named_.find(key);
    if (!value || names_taken_.find(key)) return std::nullopt;
    names_taken_.set(key, {});
    return *value;
}

std::optional<TextView> Arguments::take_text_or_none(std::string_view name) {
    const Value value = take(name, {});
    return value.is(Kind::none) ? std::nullopt : std::optional(value.text());
}

List Arguments::take_positional() {
    List rest;
    while (has_positional()) rest.push_back(positional_[taken_++]);
    return rest;
}

Dict Arguments::take_all_named() {
    Dict rest;
    for (std::size_t i = 0; i < named_.size(); ++i)
        if (!names_taken_.find(named_.keys()[i])) rest.set(named_.keys()[i], named_.values()[i]);
    names_taken_ = named_;
    return rest;
}

Arguments Arguments::take_rest() {
    Arguments rest;
    rest.positional_ = take_positional();
    rest.named_ = take_all_named();
    return rest;
}

int Arguments::depth() const { return std::max(depth_around(positional_), named_.depth()); }

void Arguments::finish(std::string_view callee) const {
    if (has_positional()) fail("'{}' is given too many arguments", callee);
    for (const Value& name : named_.keys())
        if (!names_taken_.find(name)) fail("'{}' cannot take the argument '{:.80}'", callee, utf8_of(name.text()));
}

Value call_builtin(const Builtins& table, std::string_view sort, std::string_view name, const Value& subject,
                   Arguments&& arguments) {
    spend();
    const auto entry = table.find(name);
    if (entry == table.end()) fail("there is no {} '{:.80}'", sort, name);
    if (!entry->second) unsupported(fmt::format("the {} '{}'", sort, name));
    Value result = entry->second(subject, arguments);
    arguments.finish(name);
    return result;
}

}  // namespace quern::llm::jinja

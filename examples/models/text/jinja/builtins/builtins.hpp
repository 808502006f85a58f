// What a template can use without defining it: filters, tests, methods, the parts of values, and functions.
#pragma once

#include "models/text/jinja/values/object.hpp"

namespace quern::llm::jinja {

/// `subject | name(arguments)`.
Value apply_filter(std::string_view name, const Value& subject, Arguments arguments);
bool is_filter(std::string_view name);
/// Those of the filters that take many items.
Builtins sequence_filters();

/// `subject is name(arguments)`.
bool apply_test(std::string_view name, const Value& subject, Arguments arguments);

/// A method of a string, a list or a dict, bound to it. One that would change it is undefined, as in the sandbox.
std::optional<Value> find_method(const Value& subject, std::string_view name);

const Builtins& string_methods();

// The parts of a value, as jinja2's sandbox finds them. One that is missing is undefined.

/// `subject.name`: an attribute or a method, or else an item.
Value attribute_of(const Value& subject, const Value& name);
/// `subject[key]`: an item, or else an attribute or a method.
Value item_of(const Value& subject, const Value& key);
/// `subject[start:stop:step]`, with None for what is left out.
Value slice_of(const Value& subject, const Value& start, const Value& stop, const Value& step);

/// The functions that jinja2 and transformers give to every template, for one rendering.
class Globals {
public:
    Globals() = default;
    Globals(const Globals&) = delete;
    /// Empties the namespaces, which may hold each other.
    ~Globals();

    std::optional<Value> find(std::string_view name);

private:
    Value make_namespace(Arguments& arguments);

    Vector<std::shared_ptr<Namespace>> namespaces_;
};

}  // namespace quern::llm::jinja

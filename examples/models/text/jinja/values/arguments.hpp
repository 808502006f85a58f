#pragma once

#include "models/text/jinja/values/value.hpp"

namespace quern::llm::jinja {

/// Those of a call. The callee takes its parameters in their order, and each comes by position or else by name.
class Arguments {
public:
    void add(Value value) { positional_.push_back(std::move(value)); }
    void add(const Value& name, Value value);

    Value take(std::string_view name);
    Value take(std::string_view name, Value otherwise);
    std::optional<Value> take_if_given(std::string_view name);
    std::optional<Value> take_named(std::string_view name);
    /// A string, or nothing for None. The view lasts as long as the arguments.
    std::optional<TextView> take_text_or_none(std::string_view name);

    /// Each takes all that remain of its sort.
    List take_positional();
    Dict take_all_named();
    Arguments take_rest();

    bool has_positional() const { return taken_ < positional_.size(); }
    /// That of a container of them all.
    int depth() const;
    /// Fails if any was not taken.
    void finish(std::string_view callee) const;

private:
    List positional_;
    std::size_t taken_ = 0;
    Dict named_;
    /// Apart from `named_`, which keeps its values alive.
    Dict names_taken_;
};

/// A filter, a test or a method. In a table of them, null stands for one that jinja2 has and this interpreter lacks.
using Builtin = Value (*)(const Value& subject, Arguments& arguments);
using Builtins = std::map<std::string_view, Builtin>;

/// `sort` is "filter", "test" or "method", for errors.
Value call_builtin(const Builtins& table, std::string_view sort, std::string_view name, const Value& subject,
                   Arguments&& arguments);

}  // namespace quern::llm::jinja

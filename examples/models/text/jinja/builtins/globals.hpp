#pragma once

#include "models/text/jinja/values/object.hpp"

namespace quern::llm::jinja {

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

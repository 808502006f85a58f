// An interpreter of Jinja, set up as transformers sets up jinja2 for chat templates. It gives jinja2's text, or a
// Failure that names what it lacks. docs/chat.md lists that.
#pragma once

#include "models/text/jinja/values/failure.hpp"
#include "models/text/jinja/values/value.hpp"

namespace quern::llm::jinja {

namespace syntax {
struct Program;
}

using Inputs = std::map<std::string, Value, std::less<>>;

class Template {
public:
    /// Throws a Failure if it is malformed.
    explicit Template(std::string_view source);

    /// Throws a Failure, or a Refusal.
    Text render(const Inputs& inputs, const Limits& limits = {}) const;

private:
    std::shared_ptr<const syntax::Program> program_;
};

}  // namespace quern::llm::jinja

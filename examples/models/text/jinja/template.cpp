#include "models/text/jinja/template.hpp"

#include "models/text/jinja/evaluator.hpp"
#include "models/text/jinja/syntax/parser.hpp"

namespace quern::llm::jinja {

Template::Template(std::string_view source) : program_(parse(source)) {}

Text Template::render(const Inputs& inputs, const Limits& limits) const {
    const Budget budget(limits);
    return Evaluator(inputs, limits.output_characters).render(*program_);
}

}  // namespace quern::llm::jinja

// A chat template, which is rendered with the inputs that the seeds use and a chat.
#include "models/text/jinja/template.hpp"

#include <utf8.h>

#include "tests/fuzz/fuzzer.hpp"

namespace quern::fuzz {

void try_input(std::string_view input) {
    using namespace llm::jinja;
    // A character that only the message has, unless the template spells it.
    constexpr char32_t telltale = U'\U0010ABCD';
    const Value content = text_of(" <think>\U0010ABCD</think>\nΣß, 12 {} %s\U0010ABCD ", Origin::message);
    Dict message;
    message.set(text_of("role"), text_of("user"));
    message.set(text_of("content"), content);
    const Inputs inputs{{"messages", List{message, message}}, {"text", content}, {"numbers", List{3, 1, 2}}};

    attempt<Error>([&] {
        const Text text =
            Template(input).render(inputs, {.steps = 20'000, .bytes = 1 << 20, .output_characters = 10'000});
        demand(utf8::is_valid(utf8_of(text)), "the text is UTF-8");
        const bool may_spell_it =
            input.find("\\U") != std::string_view::npos || input.find('\xF4') != std::string_view::npos;
        for (const Character character : text)
            demand(may_spell_it || character != telltale || character.origin() == Origin::message,
                   "a message stays one");
    });
}

}  // namespace quern::fuzz

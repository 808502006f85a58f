#include <fmt/core.h>
#include <utf8.h>

#include <atomic>
#include <csignal>
#include <iostream>

#include "common/os.hpp"
#include "common/strings.hpp"
#include "llm/commands.hpp"
#include "llm/generator.hpp"
#include "llm/keyboard.hpp"
#include "models/hub/hub.hpp"

namespace quern::llm {
namespace {

/// The KV cache that a chat gets unasked, if the model and the device allow it.
constexpr std::int64_t chat_context = 8192;

std::atomic<bool> ctrl_c_pressed;

/// Only a second press, while the first is still pending, ends the program.
void note_ctrl_c(int number) {
    if (!ctrl_c_pressed.exchange(true)) return;
    programs::RawTerminal::restore();
    std::signal(number, SIG_DFL);
    std::raise(number);
}

/// The next message of a pipe or file, or none at its end. A line that ends in a backslash goes on in the next.
std::optional<std::string> read_piped_message() {
    std::string message;
    for (std::string line;;) {
        if (!std::getline(std::cin, line)) return message.empty() ? std::nullopt : std::optional(message);
        if (line.starts_with("\xFF\xFE") || line.starts_with("\xFE\xFF") || line.find('\0') != std::string::npos)
            throw FileError("standard input is UTF-16, or is not text; give it as UTF-8");
        if (line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
        if (line.ends_with('\r')) line.pop_back();
        message += line;
        if (!line.ends_with('\\')) return message;
        message.back() = '\n';
    }
}

class Chat {
public:
    Chat(const GenerationOptions& options, const Tokenizer& tokenizer, const ChatTemplate& chat_template,
         Session& session, std::uint64_t seed)
        : tokenizer_(tokenizer),
          template_(chat_template),
          generator_(session, seed, [] { return ctrl_c_pressed.load(); }),
          conversation_(options.new_conversation()),
          context_(session.context()),
          max_tokens_(options.max_tokens),
          needs_marks_(session.needs_marks()) {}

    /// A message that cannot be answered is left out of the chat.
    void answer(std::string message) {
        if (const auto reason = objection_to(message)) {
            ++left_out_;
            return note(*reason + "; it was left out");
        }
        conversation_.question = std::move(message);

        Answer answer(tokenizer_, {.stops = template_.stops(),
                                   .max_tokens = max_tokens_,
                                   .drops_leading_space = tokenizer_.adds_spaces(),
                                   .is_shown = true});
        const std::size_t exchanges = conversation_.history.size();
        Ending ending{};
        do {
            const std::int64_t lasting = needs_marks_ ? template_.lasting_tokens(conversation_) : 0;
            ending = generator_.extend(answer, template_.encode(conversation_), lasting);
        } while (ending == Ending::out_of_room && make_room(std::ssize(answer.tokens())));
        const std::string statistics = generator_.finish(answer);

        if (const std::size_t dropped = exchanges - conversation_.history.size(); dropped > 0)
            note(fmt::format("the context of {} tokens was full, so the oldest {} dropped", context_,
                             dropped == 1 ? "turn was" : fmt::format("{} turns were", dropped)));
        if (ending == Ending::out_of_room)
            note(fmt::format("stopped, as this turn alone fills the context of {} tokens", context_));
        if (ending == Ending::at_limit) note(fmt::format("stopped, as --max-tokens is {}", max_tokens_));
        if (ending == Ending::interrupted) note("interrupted");
        note(statistics);
        conversation_.history.push_back({std::move(conversation_.question), answer.text()});
    }

    int left_out() const { return left_out_; }

private:
    static void note(const std::string& text) { fmt::print(stderr, "[{}]\n", text); }

    std::optional<std::string> objection_to(const std::string& message) const {
        if (!utf8::is_valid(message)) return "the message is not UTF-8";
        try {
            const std::int64_t alone = length_of({.system = conversation_.system, .question = message});
            if (alone <= context_) return std::nullopt;
            return fmt::format("the message needs {} tokens, but the context holds {}", alone, context_);
        } catch (const ArgumentError& refusal) {
            return refusal.what();
        }
    }

    std::int64_t length_of(const Conversation& conversation) const {
        return std::ssize(template_.encode(conversation));
    }

    /// What remains must be read again, so it frees a quarter of the context at once. Returns whether it freed any.
    bool make_room(std::int64_t answered) {
        auto& history = conversation_.history;
        if (history.empty()) return false;
        do history.erase(history.begin());
        while (!history.empty() && length_of(conversation_) + answered > context_ * 3 / 4);
        return true;
    }

    const Tokenizer& tokenizer_;
    const ChatTemplate& template_;
    Generator generator_;
    Conversation conversation_;
    std::int64_t context_, max_tokens_;
    bool needs_marks_;
    int left_out_ = 0;
};

void run_chat(const GenerationOptions& options) {
    // What can fail quickly goes before the download and the compiler.
    const LoadOptions load_options = options.load_options();
    const std::uint64_t seed = options.checked_seed();
    // A paste may come while the model loads.
    std::optional<Keyboard> keyboard;
    if (programs::is_terminal(stdin)) keyboard.emplace();
    const std::vector<Device> devices = options.devices();

    const std::filesystem::path path = locate_model(options.model, {});
    const Model model = load_model(open_checkpoint(path), load_options);
    const Tokenizer tokenizer = options.open_tokenizer(path);
    const ChatTemplate chat_template = options.chat_template(tokenizer);
    // All lengths are prepared for, since a full context makes the model read again in the middle of an answer.
    const SessionOptions wishes{.marks = 1, .sampling = options.sampling_for(tokenizer)};
    Session session =
        options.start_session(model, devices, options.session_options(model, devices, chat_context, wishes));
    options.describe(session, devices);

    Chat chat(options, tokenizer, chat_template, session, seed);
    programs::on_ctrl_c(note_ctrl_c);
    if (keyboard) fmt::print(stderr, "Ctrl-C stops an answer. Ctrl-D, or Ctrl-C twice, ends the chat.\n");
    while (auto message =
               keyboard ? keyboard->read_message([] { return ctrl_c_pressed.load(); }) : read_piped_message()) {
        ctrl_c_pressed = false;
        if (!programs::trim(*message).empty()) chat.answer(*std::move(message));
        ctrl_c_pressed = false;
    }
    options.finish_session(session);
    // Nobody may be watching a pipe.
    if (!keyboard && chat.left_out() > 0)
        throw ArgumentError(fmt::format("{} of the messages went unanswered", chat.left_out()));
}

}  // namespace

void add_chat(programs::Command& program) {
    const auto options = std::make_shared<GenerationOptions>();
    options->sampling = {.temperature = 0.7, .min_p = 0.05};
    programs::Command command = program.subcommand("chat", "Talk with a model");
    options->declare(command, "The tokens that the KV cache holds; default: 8192, or as many as fit");
    command.on_run([options] { run_chat(*options); });
}

}  // namespace quern::llm

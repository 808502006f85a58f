#include <fmt/core.h>

#include "llm/commands.hpp"
#include "llm/requests.hpp"
#include "models/decoding/batch.hpp"
#include "models/hub/hub.hpp"

namespace quern::llm {
namespace {

void generate(const GenerateOptions& options) {
    // What can fail quickly goes before the download and the compiler.
    const LoadOptions load_options = options.load_options();
    // Only the leading rank has the standard input.
    const std::string text = options.leads() ? options.prompt.text() : "";
    const std::uint64_t seed = options.checked_seed();
    const std::vector<Device> devices = options.devices();

    const std::filesystem::path path = locate_model(options.model, {});
    const Model model = load_model(open_checkpoint(path), load_options);
    const Tokenizer tokenizer = options.open_tokenizer(path);
    Request request{.tokens = {}, .answer = {.max_tokens = options.max_tokens}};
    if (options.leads()) request = Requests(options, tokenizer).of({.conversation = {.question = text}});
    const std::int64_t length = std::ssize(request.tokens);
    if (length == 0 && options.leads())
        throw programs::UsageError("the prompt is empty, so this model has nothing to continue");
    const SessionOptions sizes = options.session_options(
        model, devices, request.wanted_context(), {.feeds = {length, 1}, .sampling = options.sampling_for(tokenizer)});
    if (length > sizes.context)
        throw ArgumentError(fmt::format("the prompt has {} tokens, but the context holds {}", length, sizes.context));

    Session session = options.start_session(model, devices, sizes);
    options.describe(session, devices);
    Generator generator(session, seed);
    request.answer.is_shown = true;
    Answer answer(tokenizer, request.answer);
    const Ending ending = generator.extend(answer, request.tokens);
    const std::string statistics = generator.finish(answer);
    if (ending == Ending::at_limit) fmt::print(stderr, "stopped, as --max-tokens is {}\n", options.max_tokens);
    if (ending == Ending::out_of_room) {
        const std::int64_t limit = model.dimensions.context;
        fmt::print(stderr, "stopped, as the context of {} tokens is full{}\n", session.context(),
                   session.context() < limit ? fmt::format("; --context can raise it to {}", limit) : "");
    }
    fmt::print(stderr, "{}\n", statistics);
    options.finish_session(session);
}

}  // namespace

void add_generate(programs::Command& program) {
    const auto options = std::make_shared<GenerateOptions>();
    programs::Command command = program.subcommand("generate", "Answer or continue a prompt, or many together");
    options->prompt.declare(command, "The text to answer or continue");
    programs::Argument raw =
        command.flag("--raw", options->raw, "Leave out the chat template, and let the prompt spell control tokens");
    const programs::Argument prompts = command.input(
        "--prompts", options->prompts, R"(A file of JSON lines such as {"prompt": "Hello"}, to answer together)");
    command
        .option("--sequences", options->sequences, "The most prompts to answer at once; default: 32",
                {.min = 1, .max = most_sequences})
        .needs(prompts);
    command
        .option("--pool", options->pool,
                "The tokens that the KV cache holds for all of them; default: enough, if they fit",
                {.min = 1, .max = 1 << 30})
        .needs(prompts);
    options->declare(command,
                     "The most tokens of a prompt and its answer; default: the prompt and 2048 or more, if they fit");
    raw.excludes(*options->system_flag).excludes(*options->template_flag);
    options->prompt.exclude(prompts);
    options->mpi_flag->excludes(prompts);
    command.on_run([options, prompts] { (prompts.given() ? answer_prompts : generate)(*options); });
}

}  // namespace quern::llm

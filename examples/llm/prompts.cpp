// `generate --prompts`: many prompts, of which each takes a seat in a batch as soon as one is free.
#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <numeric>

#include "common/read_file.hpp"
#include "llm/ranks.hpp"
#include "llm/requests.hpp"
#include "models/decoding/batch.hpp"
#include "models/hub/hub.hpp"

namespace quern::llm {
namespace {

constexpr std::size_t most_prompt_file_bytes = 256 << 20;
constexpr std::int64_t usual_sequences = 32;
/// The pool that is chosen unasked has room for answers of this length in all seats.
constexpr std::int64_t usual_answer_tokens = 1024;

struct Job {
    ListedPrompt prompt;
    Request request;
    /// The context that it would have alone.
    std::int64_t context = 0;
};

/// A job that has begun.
struct Writing {
    std::size_t number;
    Answer answer;
    Draws draws;
    /// The prompt and the answer. While it has a seat, the batch has all but the last.
    std::vector<Token> sequence;
    std::int64_t seat = -1;
    bool has_ended = false;

    Choice next_choice() { return {draws.next(), sequence, answer.tokens().empty()}; }
};

std::string as_json(const std::string& text) {
    return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

class Scheduler {
public:
    Scheduler(Batch& batch, const Tokenizer& tokenizer, std::span<const Job> jobs, std::uint64_t seed)
        : batch_(batch), tokenizer_(tokenizer), jobs_(jobs), seed_(seed), free_seats_(batch.seats()) {
        std::iota(free_seats_.rbegin(), free_seats_.rend(), 0);
    }

    void run() {
        while (printed_ < jobs_.size()) {
            while (admit_one()) unseat_those_that_ended();
            if (seated_.empty()) continue;
            // The youngest has lost the least, and is read again when there is room.
            while (batch_.pages_to_grow(seats(), 1) > batch_.free_pages()) {
                vacate(*seated_.back());
                waiting_.push_front(std::move(seated_.back()));
                seated_.pop_back();
            }
            step();
            unseat_those_that_ended();
        }
    }

    std::string statistics() const {
        return fmt::format("prompts: {} tokens at {:.1f} tokens/s; answers: {} tokens at {:.1f} tokens/s",
                           reading_.tokens, reading_.speed(), written_, writing_.speed());
    }
    std::int64_t failures() const { return failures_; }

private:
    std::vector<std::int64_t> seats() const {
        std::vector<std::int64_t> taken(seated_.size());
        std::ranges::transform(seated_, taken.begin(), &Writing::seat);
        return taken;
    }

    /// Seats the next that waits, if that leaves each of the others a page to grow into.
    bool admit_one() {
        if (waiting_.empty() && begun_ < jobs_.size()) {
            const auto& [tokens, answer] = jobs_[begun_].request;
            Writing fresh{begun_, {tokenizer_, answer}, Draws(seed_ + begun_), {}};
            fresh.sequence = fresh.answer.after(tokens);
            waiting_.push_back(std::make_unique<Writing>(std::move(fresh)));
            ++begun_;
        }
        if (waiting_.empty() || free_seats_.empty() ||
            pages_for(std::ssize(waiting_.front()->sequence)) + std::ssize(seated_) > batch_.free_pages())
            return false;

        Writing& writing = *seated_.emplace_back(std::move(waiting_.front()));
        waiting_.pop_front();
        writing.seat = free_seats_.back();
        free_seats_.pop_back();
        if (writing.answer.is_at_limit()) {
            end(writing, Ending::at_limit);
            return true;
        }
        reading_.add(std::ssize(writing.sequence),
                     [&] { batch_.read(writing.seat, writing.sequence, writing.next_choice()); });
        take(writing, batch_.chosen().front());
        return true;
    }

    void step() {
        std::vector<Token> last;
        std::vector<Choice> choices;
        for (const auto& writing : seated_) {
            last.push_back(writing->sequence.back());
            choices.push_back(writing->next_choice());
        }
        writing_.add(std::ssize(last), [&] { batch_.step(seats(), last, choices); });
        for (auto writing = seated_.begin(); const Token token : batch_.chosen()) take(**writing++, token);
    }

    void take(Writing& writing, Token token) {
        if (token < 0) return end(writing, {});
        if (const auto ending = writing.answer.take(token)) return end(writing, ending);
        writing.sequence.push_back(token);
        if (std::ssize(writing.sequence) > jobs_[writing.number].context) end(writing, Ending::out_of_room);
    }

    /// Without an ending, the logits gave no token.
    void end(Writing& writing, std::optional<Ending> ending) {
        const Job& job = jobs_[writing.number];
        Answer& answer = writing.answer;
        answer.finish();
        std::string line = job.prompt.id.empty() ? "{" : fmt::format(R"({{"id": {}, )", job.prompt.id);
        line += R"("answer": )" + as_json(answer.text());
        if (!answer.reasoning().empty()) line += R"(, "reasoning": )" + as_json(answer.reasoning());
        if (!ending) line += R"(, "error": )" + as_json(no_choice_at(std::ssize(writing.sequence) - 1)), ++failures_;
        const char* reason = !ending                      ? "error"
                             : ending == Ending::finished ? "stop"
                             : ending == Ending::at_limit ? "max_tokens"
                                                          : "context";
        lines_[writing.number] = fmt::format(R"({}, "ending": "{}", "prompt_tokens": {}, "answer_tokens": {}}})", line,
                                             reason, job.request.tokens.size(), answer.tokens().size());
        written_ += std::ssize(answer.tokens());
        writing.has_ended = true;
    }

    void vacate(const Writing& writing) {
        batch_.rewind(writing.seat);
        free_seats_.push_back(writing.seat);
    }

    void unseat_those_that_ended() {
        for (const auto& writing : seated_)
            if (writing->has_ended) vacate(*writing);
        std::erase_if(seated_, [](const auto& writing) { return writing->has_ended; });
        for (; lines_.contains(printed_); lines_.erase(printed_++)) fmt::print("{}\n", lines_[printed_]);
        programs::flush_standard_output();
    }

    Batch& batch_;
    const Tokenizer& tokenizer_;
    std::span<const Job> jobs_;
    std::uint64_t seed_;
    std::vector<std::int64_t> free_seats_;
    /// Both are in the order of the file.
    std::deque<std::unique_ptr<Writing>> seated_, waiting_;
    /// Those that have ended before an earlier one.
    std::map<std::size_t, std::string> lines_;
    std::size_t begun_ = 0, printed_ = 0;
    std::int64_t written_ = 0, failures_ = 0;
    Tally reading_, writing_;
};

[[noreturn]] void refuse_prompt(const GenerateOptions& options, const ListedPrompt& prompt, std::string_view reason) {
    throw FileError(fmt::format("{}, line {}: {}", options.prompts, prompt.line, reason));
}

std::vector<Job> jobs_for(std::vector<ListedPrompt> prompts, const GenerateOptions& options, const Model& model,
                          const Tokenizer& tokenizer) {
    Requests requests(options, tokenizer);
    std::vector<Job> jobs;
    for (ListedPrompt& prompt : prompts) {
        try {
            Request request = requests.of(prompt);
            if (request.tokens.empty())
                throw ArgumentError("the prompt is empty, so this model has nothing to continue");
            check_tokens(request.tokens, model.dimensions);
            prompt.conversation = {};
            const std::int64_t context = options.context_for(request.wanted_context());
            jobs.push_back({std::move(prompt), std::move(request), context});
        } catch (const Error& error) {
            refuse_prompt(options, prompt, error.what());
        }
    }
    return jobs;
}

/// Room for the longest jobs to share the seats, with answers of a usual length.
std::int64_t usual_pool(std::span<const Job> jobs, std::int64_t seats) {
    std::vector<std::int64_t> pages;
    for (const auto& [prompt, request, context] : jobs) {
        const std::int64_t answer = std::min(request.answer.max_tokens, usual_answer_tokens);
        pages.push_back(pages_for(std::min(std::ssize(request.tokens) + answer, context)) + 1);
    }
    std::ranges::sort(pages, std::greater{});
    return std::accumulate(pages.begin(), pages.begin() + seats, std::int64_t{0}) * page_tokens;
}

/// Also cuts the jobs' contexts to the batch's.
BatchOptions batch_for(std::span<Job> jobs, const GenerateOptions& options, const Model& model,
                       const Tokenizer& tokenizer, const std::vector<Device>& devices) {
    const std::int64_t longest = std::ranges::max_element(jobs, {}, &Job::context)->context;
    BatchOptions sizes{options.session_options(model, devices, longest, {.sampling = options.sampling_for(tokenizer)})};
    if (options.pool > 0) sizes.context = std::min(sizes.context, options.pool);
    for (Job& job : jobs) {
        const std::int64_t length = std::ssize(job.request.tokens);
        job.context = std::min(job.context, sizes.context);
        if (length > job.context)
            refuse_prompt(options, job.prompt,
                          fmt::format("the prompt has {} tokens, but the context holds {}", length, job.context));
        sizes.feeds.push_back(length);
    }
    std::ranges::sort(sizes.feeds);
    sizes.feeds.erase(std::ranges::unique(sizes.feeds).begin(), sizes.feeds.end());

    sizes.sequences = std::min(options.sequences > 0 ? options.sequences : usual_sequences, std::ssize(jobs));
    sizes.pool = options.pool > 0 ? options.pool : usual_pool(jobs, sizes.sequences);
    return options.pool > 0 ? sizes : fitting_batch(model, devices.front(), pooled_capabilities(devices), sizes);
}

}  // namespace

void answer_prompts(const GenerateOptions& options) {
    // What can fail quickly goes before the download and the compiler.
    const LoadOptions load_options = options.load_options();
    std::vector prompts = parse_prompts(programs::read_text(options.prompts, most_prompt_file_bytes), options.prompts);
    if (prompts.empty()) throw FileError(fmt::format("{}: it has no prompts", options.prompts));
    const std::uint64_t seed = options.checked_seed();
    const std::vector<Device> devices = options.devices();

    const std::filesystem::path path = locate_model(options.model, {});
    const Model model = load_model(open_checkpoint(path), load_options);
    const Tokenizer tokenizer = options.open_tokenizer(path);
    std::vector<Job> jobs = jobs_for(std::move(prompts), options, model, tokenizer);

    Batch batch(model, devices, batch_for(jobs, options, model, tokenizer, devices));
    if (options.explain) fmt::print(stderr, "{}", batch.explain());
    fmt::print(stderr, "{} on {}, with {} at once and a pool of {} tokens, in {:.0f} MB\n", options.model,
               programs::names_of(devices),
               batch.seats() == 1 ? "1 sequence" : fmt::format("{} sequences", batch.seats()), batch.pool(),
               static_cast<double>(batch.memory().total()) / 1e6);
    if (options.compute.profiling()) batch.plan(/*of_steps=*/true).start_profiling();
    Scheduler scheduler(batch, tokenizer, jobs, seed);
    scheduler.run();
    fmt::print(stderr, "{}\n", scheduler.statistics());
    if (options.compute.profiling()) options.compute.save_profile(batch.plan(/*of_steps=*/true).stop_profiling());
    if (scheduler.failures() > 0)
        throw NumericError(fmt::format("{} of the answers have an error", scheduler.failures()));
}

}  // namespace quern::llm

// Measures as llama-bench does. A prompt test feeds its tokens at once and reads the last one's logits. A decode test
// feeds them one at a time, and waits for each one's logits on the host before it starts the next. With several
// sequences, each gets a token in every run, and the host waits for the tokens that the device chooses.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>
#include <random>

#include "benchmarks/commands.hpp"
#include "benchmarks/llm/model_options.hpp"
#include "benchmarks/llm/report.hpp"
#include "common/compute_options.hpp"
#include "common/strings.hpp"
#include "info/timing/clock.hpp"
#include "models/decoding/batch.hpp"
#include "models/decoding/session.hpp"
#include "quern/error.hpp"

namespace quern::bench {
namespace {

using programs::UsageError;

struct LlmOptions {
    ModelOptions model;
    std::string prompts = "512", depths = "0";
    std::int64_t decode_tokens = 128, batch = 512, repeats = 5;
    /// Zero for a session, which has one.
    std::int64_t sequences = 0;
    bool masked = false, json = false, explain = false;
    programs::ComputeOptions compute;
};

std::vector<std::int64_t> parse_counts(std::string_view flag, std::string_view list) {
    std::vector<std::int64_t> counts;
    for (const std::string_view item : programs::items_of(list)) {
        std::int32_t count = 0;
        const auto [end, error] = std::from_chars(item.data(), item.data() + item.size(), count);
        if (error != std::errc{} || end != item.data() + item.size() || count < 0)
            throw UsageError(fmt::format("{} takes counts of tokens, separated by commas, not '{}'", flag, list));
        counts.push_back(count);
    }
    return counts;
}

/// `tokens` fed `at_once` at a time, after `depth` that are in the cache.
struct Test {
    std::string_view name;
    std::int64_t depth, tokens, at_once;

    bool is_decode() const { return name == "decode"; }
};

std::vector<llm::Token> random_ids(std::int64_t count, std::int64_t vocabulary) {
    std::minstd_rand random;  // unseeded, so that each run feeds the same tokens
    std::vector<llm::Token> ids(count);
    for (llm::Token& id : ids) id = static_cast<llm::Token>(random() % vocabulary);
    return ids;
}

[[noreturn]] void fail_test(const Test& test) {
    throw Error(fmt::format("the {} test of {} tokens at depth {} gave logits that are not finite", test.name,
                            test.tokens, test.depth));
}

/// A model that is ready to be timed.
class Subject {
public:
    Subject() = default;
    Subject(const Subject&) = delete;
    Subject& operator=(const Subject&) = delete;
    virtual ~Subject() = default;

    virtual double tokens_per_second(const Test& test) = 0;
    virtual Profile profile(const Test& test) = 0;
    virtual std::string explain() const = 0;
};

class OneSequence final : public Subject {
public:
    OneSequence(const llm::Model& model, const std::vector<Device>& devices, const llm::SessionOptions& options)
        : session_(model, devices, options), ids_(random_ids(session_.context(), session_.vocabulary())) {}

    double tokens_per_second(const Test& test) override {
        go_to(test.depth);
        std::span<const float> logits;
        const double seconds = seconds_of([&] {
            for (std::int64_t fed = 0; fed < test.tokens; fed += test.at_once)
                logits = session_.feed(std::span(ids_).subspan(test.depth + fed, test.at_once));
        });
        if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) fail_test(test);
        return static_cast<double>(test.tokens) / seconds;
    }

    Profile profile(const Test& test) override {
        session_.start_profiling();
        tokens_per_second(test);
        return session_.stop_profiling();
    }

    std::string explain() const override { return session_.explain(); }

private:
    void go_to(std::int64_t depth) {
        session_.rewind(std::min(depth, session_.length()));
        const std::int64_t length = session_.length();
        if (length < depth) session_.feed(std::span(ids_).subspan(length, depth - length));
        session_.mark();
    }

    llm::Session session_;
    std::vector<llm::Token> ids_;
};

/// Each sequence is fed random tokens of its own, and not those that were chosen, which with random weights would soon
/// be alike and go to the same experts. A prompt test reads one sequence.
class ManySequences final : public Subject {
public:
    ManySequences(const llm::Model& model, const std::vector<Device>& devices, const llm::BatchOptions& options)
        : batch_(model, devices, options),
          seats_(options.sequences),
          ids_(random_ids(options.sequences * batch_.context(), batch_.vocabulary())) {
        std::iota(seats_.begin(), seats_.end(), 0);
    }

    double tokens_per_second(const Test& test) override {
        go_to(test.depth);
        const double seconds = seconds_of([&] {
            for (std::int64_t fed = 0; fed < test.tokens; fed += test.at_once) {
                if (test.is_decode())
                    step(test.depth + fed);
                else
                    batch_.read(0, ids_of(0).subspan(test.depth, test.tokens));
                if (std::ranges::min(batch_.chosen()) < 0) fail_test(test);
            }
        });
        return static_cast<double>(test.tokens * (test.is_decode() ? batch_.seats() : 1)) / seconds;
    }

    Profile profile(const Test& test) override {
        batch_.plan(test.is_decode()).start_profiling();
        tokens_per_second(test);
        return batch_.plan(test.is_decode()).stop_profiling();
    }

    std::string explain() const override { return batch_.explain(); }

private:
    std::span<const llm::Token> ids_of(std::int64_t seat) const {
        return std::span(ids_).subspan(seat * batch_.context(), batch_.context());
    }

    void go_to(std::int64_t depth) {
        for (const std::int64_t seat : seats_) batch_.rewind(seat, std::min(depth, batch_.length(seat)));
        for (const std::int64_t seat : seats_) {
            const std::int64_t length = batch_.length(seat);
            if (length < depth) batch_.read(seat, ids_of(seat).subspan(length, depth - length));
            batch_.mark(seat);
        }
    }

    void step(std::int64_t position) {
        std::vector<llm::Token> tokens(seats_.size());
        for (const std::int64_t seat : seats_) tokens[seat] = ids_of(seat)[position];
        batch_.step(seats_, tokens, std::vector<llm::Choice>(seats_.size()));
    }

    llm::Batch batch_;
    std::vector<std::int64_t> seats_;
    std::vector<llm::Token> ids_;
};

class Bench {
public:
    Bench(Subject& subject, const LlmOptions& options) : subject_(subject), options_(options) {}

    std::optional<Speed> measure(const Test& test) {
        if (test.tokens == 0) return {};
        subject_.tokens_per_second(test);  // a warm-up
        std::vector<double> rates(options_.repeats);
        for (double& rate : rates) rate = subject_.tokens_per_second(test);
        if (options_.compute.profiling()) add_to_profile(test);
        return Speed{median(rates), std::ranges::min(rates), std::ranges::max(rates)};
    }

    const Profile& profile() const { return profile_; }

private:
    /// Profiling slows a run, so it gets one that is not timed.
    void add_to_profile(const Test& test) {
        const Profile part = subject_.profile(test);
        fmt::print(stderr, "{} of {} tokens at depth {}: {}\n", test.name, test.tokens, test.depth, part.summary());

        // Each part counts runs and time from zero, so it is moved to follow the one before.
        const std::int64_t first_run = profile_.records.empty() ? 0 : profile_.records.back().run + 1;
        const std::int64_t delay = profile_.records.empty() ? 0 : profile_.records.back().completed;
        for (ProfileRecord r : part.records) {
            r.run += first_run;
            for (std::int64_t* time :
                 {&r.host_began, &r.host_ended, &r.queued, &r.submitted, &r.started, &r.ended, &r.completed})
                *time += delay;
            profile_.records.push_back(std::move(r));
        }
    }

    Subject& subject_;
    const LlmOptions& options_;
    Profile profile_;
};

std::unique_ptr<Subject> subject_for(const llm::Model& model, const std::vector<Device>& devices,
                                     const LlmOptions& options, const std::vector<std::int64_t>& prompts,
                                     std::int64_t depth, std::int64_t context) {
    // Filling the cache up to a depth is not timed, so it may compile as it goes.
    llm::BatchOptions sizes{{.context = context,
                             .batch = options.batch,
                             .compile = options.compute.compile_options(),
                             .masked = options.masked,
                             .marks = 1,
                             .feeds = prompts}};
    if (options.sequences == 0) {
        if (options.decode_tokens > 0) sizes.feeds.push_back(1);
        return std::make_unique<OneSequence>(model, devices, sizes);
    }
    sizes.sampling = {.temperature = 0};
    sizes.sequences = options.sequences, sizes.steps = {options.decode_tokens > 0 ? options.sequences : 0};
    sizes.pool = (options.sequences - 1) * llm::pages_for(depth + options.decode_tokens) * llm::page_tokens + context;
    return std::make_unique<ManySequences>(model, devices, sizes);
}

void run_llm(const LlmOptions& options) {
    const auto prompts = parse_counts("-p", options.prompts), depths = parse_counts("-d", options.depths);
    const std::int64_t longest = std::max(std::ranges::max(prompts), options.decode_tokens);
    if (longest == 0) throw UsageError("there is nothing to measure: -p and -n are both 0");
    const std::int64_t context = std::ranges::max(depths) + longest;
    const llm::Model model = options.model.load(context);

    const std::vector<Device> devices = options.compute.devices();
    const auto subject = subject_for(model, devices, options, prompts, std::ranges::max(depths), context);
    if (options.explain) fmt::print(stderr, "{}", subject->explain());

    LlmReport report{options.model.name(), programs::names_of(devices), options.repeats,
                     std::max<std::int64_t>(options.sequences, 1)};
    Bench bench(*subject, options);
    for (const std::int64_t depth : depths) {
        const auto decode = bench.measure({"decode", depth, options.decode_tokens, 1});
        for (const std::int64_t tokens : prompts)
            report.results.push_back(
                {depth, tokens, options.decode_tokens, bench.measure({"prompt", depth, tokens, tokens}), decode});
    }
    fmt::print("{}", options.json ? report.json() : report.table());
    if (options.compute.profiling()) {
        bench.profile().save_csv(options.compute.profile_prefix + ".csv");
        bench.profile().save_trace(options.compute.profile_prefix + ".trace.json");
    }
}

}  // namespace

void add_llm_command(programs::Command& program) {
    const auto options = std::make_shared<LlmOptions>();
    programs::Command command = program.subcommand("llm", "Time a language model's prompts and decoding");
    options->model.declare(command);
    command.option("-p,--prompt", options->prompts, "The tokens of the prompt test, or a comma list; 0 skips it");
    command.option("-n,--decode", options->decode_tokens, "The tokens of the decode test; 0 skips it");
    command.option("-d,--depth", options->depths, "The tokens already in the KV cache, or a comma list");
    command.option("-b,--batch", options->batch, "The most tokens in one run of the plan", {.min = 1});
    command.option("-r,--repeats", options->repeats, "Timed runs of each test, after a warm-up",
                   {.min = 1, .max = 100'000});
    const programs::Argument sequences = command.option(
        "--sequences", options->sequences, "Decode so many sequences together, and choose their tokens on the device",
        {.min = 1, .max = llm::most_sequences});
    command.flag("--mask", options->masked, "Hide later keys by an f16 mask that each run is given, as ggml does")
        .excludes(sequences);
    command.flag("--json", options->json, "Print JSON");
    command.flag("--explain", options->explain, "Print the plan to standard error");
    options->compute.declare_explain_for(command);
    options->compute.declare(command);
    command.on_run([options] { run_llm(*options); });
}

}  // namespace quern::bench

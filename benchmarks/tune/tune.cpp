#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "benchmarks/commands.hpp"
#include "benchmarks/llm/model_options.hpp"
#include "benchmarks/tune/search.hpp"
#include "common/compute_options.hpp"
#include "graph/src/compile/tuning_file.hpp"
#include "models/blocks/pass.hpp"

namespace quern::bench {
namespace {

struct TuneOptions {
    ModelOptions model;
    std::int64_t depth = 0, batch = 512, context = 0;
    bool dry_run = false;
    SearchOptions search{.tell = [](const std::string& line) { fmt::print(stderr, "{}\n", line); }};
    programs::ComputeOptions compute;
};

/// Sets the inputs to tokens that depend only on `past`, so that every plan gets the same.
void feed(Plan& plan, const llm::Pass& pass, std::int64_t vocabulary, std::int64_t past, std::int64_t tokens) {
    std::minstd_rand random(past + 1);
    std::vector<llm::Token> ids(tokens), positions(tokens);
    for (llm::Token& id : ids) id = static_cast<llm::Token>(random() % vocabulary);
    std::iota(positions.begin(), positions.end(), static_cast<llm::Token>(past));
    plan.set(pass.past(), past);
    plan.set(pass.ids(), ids);
    plan.set(pass.positions(), positions);
}

std::vector<TunedKnob> tune_model(const TuneOptions& options, const Device& device) {
    const std::int64_t needed = options.depth + options.batch;
    const std::int64_t context = options.context == 0 ? needed : options.context;
    if (context < needed)
        throw programs::UsageError(
            fmt::format("the depth and a batch need a context of {} tokens, not {}", needed, context));
    const llm::Model model = options.model.load(context);
    const std::int64_t vocabulary = model.dimensions.vocabulary;

    llm::Pass pass(model.dimensions, device,
                   {.context = context, .batch = options.batch, .cache_type = options.compute.exact ? f32 : f16});
    const auto feed_at_depth = [&](Plan& plan, std::int64_t tokens) {
        feed(plan, pass, vocabulary, options.depth, tokens);
    };
    const auto fill_cache = [&](Plan& plan) {
        for (std::int64_t past = 0; past < options.depth; past += options.batch) {
            feed(plan, pass, vocabulary, past, std::min(options.batch, options.depth - past));
            plan.run();
        }
    };
    return search_knobs({pass.graph(), model.forward(pass), feed_at_depth, fill_cache}, device,
                        {options.compute.precision()}, options.search);
}

/// Without the outputs and the spaces in shapes, which only lengthen a line.
std::string short_key(std::string key) {
    key.erase(std::min(key.find(" -> "), key.size()));
    for (std::size_t at = key.find(", "); at != std::string::npos; at = key.find(", ", at)) key.erase(at + 1, 1);
    return key;
}

void print(const TunedKnob& knob) {
    fmt::print("{} ", short_key(knob.key));
    for (const auto& [value, microseconds] : knob.microseconds) {
        const std::string timed = fmt::format("{}={:.1f}{}", value, microseconds, value == knob.winner ? "*" : "");
        fmt::print(" {}", value == knob.usual ? "(" + timed + ")" : timed);
    }
    fmt::print("\n");
}

/// What was tuned for other models stays. A default that won is not stored, so that a later release can improve it.
void store(const std::vector<TunedKnob>& knobs, const Device& device) {
    detail::Tuning tuning = detail::load_tuning(device);
    for (const TunedKnob& knob : knobs) {
        tuning.erase(knob.key);
        if (knob.winner != knob.usual) tuning[knob.key] = knob.winner;
    }
    detail::save_tuning(device, tuning);
    fmt::print(stderr, "stored in {}\n", detail::tuning_path(device).string());
}

void run_tune(const TuneOptions& options) {
    if (options.compute.profiling()) throw programs::UsageError("tune runs many plans; use --profile with llm");
    const Device device = options.compute.device();
    const std::vector<TunedKnob> knobs = tune_model(options, device);
    if (knobs.empty() && !options.search.filter.empty())
        throw programs::UsageError(fmt::format("{} on {} has no knobs that match '{}'", options.model.name(),
                                               device.name(), options.search.filter));
    if (knobs.empty()) {
        fmt::print("{} on {} has no knobs to tune\n", options.model.name(), device.name());
        return;
    }
    fmt::print("{} on {}: value=microseconds, with the (default) and the winner*\n", options.model.name(),
               device.name());
    std::ranges::for_each(knobs, print);
    if (!options.dry_run) store(knobs, device);
}

}  // namespace

void add_tune_command(programs::Command& program) {
    const auto options = std::make_shared<TuneOptions>();
    programs::Command command =
        program.subcommand("tune", "Find and store the fastest tile sizes for a language model");
    command.option("FILTER", options->search.filter, "Only the knobs whose keys contain this");
    options->model.declare(command);
    command.option("-d,--depth", options->depth, "The tokens already in the KV cache");
    command.option("-b,--batch", options->batch, "The most tokens in one run of the plan", {.min = 1});
    command.option("-c,--context", options->context,
                   "The size of KV cache for which attention is tuned; 0 means the depth plus a batch");
    command.option("-r,--repeats", options->search.repeats, "Timed runs of each candidate", {.min = 1, .max = 1000});
    command.flag("--dry-run", options->dry_run, "Print the times, but store nothing");
    options->compute.declare_for_one_device(command);
    command.on_run([options] { run_tune(*options); });
}

}  // namespace quern::bench

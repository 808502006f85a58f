#include <fmt/core.h>

#include <algorithm>
#include <quern/graph_file.hpp>

#include "llm/commands.hpp"
#include "llm/model_options.hpp"
#include "models/hub/hub.hpp"

namespace quern::llm {
namespace {

struct ExportOptions {
    /// Only its model, quant and cache type, since nothing is run.
    ModelOptions model;
    std::string out;
    std::int64_t context = SessionOptions{}.context, batch = SessionOptions{}.batch;
    std::optional<programs::Argument> context_flag;
    bool all_logits = false, no_weights = false;
};

void export_graph(const ExportOptions& options) {
    const LoadOptions load_options = options.model.load_options();
    const Model model =
        load_model(open_checkpoint(locate_model(options.model.model, {.tokenizer = false})), load_options);

    // The caches need a device, but take none of its memory, and the file does not depend on it.
    const std::int64_t context = std::min(options.context, model.dimensions.context);
    if (context < options.context && options.context_flag->given())
        fmt::print(stderr, "the context is cut to the model's {} tokens\n", context);
    const std::string& cache_type = options.model.cache_type;
    Pass pass(model.dimensions, Device::best(),
              {.context = context,
               .batch = std::min(options.batch, context),
               .cache_type = cache_type.empty() ? f16 : parse_type(cache_type),
               .logits = options.all_logits ? Logits::all : Logits::last});
    const Value logits = named(model.forward(pass), "logits");
    save_graph(options.out, pass.graph(), {logits},
               {.weights = !options.no_weights, .notes = {{"architecture", model.architecture}}});
}

}  // namespace

void add_export(programs::Command& program) {
    const auto options = std::make_shared<ExportOptions>();
    programs::Command command = program.subcommand("export", "Save a model's forward pass as a graph file");
    declare_model(command, "-m,--model", options->model.model, model_help).required();
    command.option("--quant", options->model.quant, "Convert the matrices to a format such as q4_0");
    command.option("--cache-type", options->model.cache_type, "The KV cache's format; default: f16");
    options->context_flag =
        command.option("-c,--context", options->context, "The tokens that the KV cache holds", {.min = 1});
    command.output("-o,--out", options->out, "The graph file").required();
    command.option("-b,--batch", options->batch, "The most tokens in one run", {.min = 1});
    command.flag("--all-logits", options->all_logits, "Give the logits of every token, not only of the last");
    command.flag("--no-weights", options->no_weights, "Leave the weights out, for `quern-bench graph`");
    command.on_run([options] { export_graph(*options); });
}

}  // namespace quern::llm

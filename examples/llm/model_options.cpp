#include "llm/model_options.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "common/os.hpp"
#include "common/read_file.hpp"
#include "common/strings.hpp"
#include "llm/ranks.hpp"
#include "models/hub/hub.hpp"
#include "models/text/pre_tokenizers.hpp"

namespace quern::llm {
namespace {

/// The smallest KV cache that is chosen unasked. Most runs then have the same plan, and find its kernels on disk.
constexpr std::int64_t usual_context = 4096;

std::optional<Type> parse_cache_type(const std::string& name) {
    if (name.empty()) return std::nullopt;
    const Type type = as_usage([&] { return parse_type(name); });
    if (type != f32 && type != f16 && type != q8_0 && type != q4_0)
        throw programs::UsageError(fmt::format("--cache-type is {}, but must be f32, f16, q8_0 or q4_0", name));
    return type;
}

/// A terminal drops, without a word, what a line has beyond its buffer.
void check_typed_lines(std::string_view text) {
    constexpr std::size_t most_line_bytes = 4095;
    for (const std::string_view line : programs::split(text, '\n')) {
        if (line.size() >= most_line_bytes)
            throw FileError(
                fmt::format("the terminal cut a line at {} bytes; give the text in a file or a pipe", most_line_bytes));
    }
}

}  // namespace

void TextOptions::declare(programs::Command& command, const std::string& help) {
    text_flag_ = command.option("-p,--prompt", text_, help);
    file_flag_ = command.input("-f,--file", file_, "A file that holds it, in UTF-8 or UTF-16; - is standard input");
    verbatim_flag_ = command.flag("--verbatim", verbatim_, "Keep the file's byte order mark and carriage returns");
    verbatim_flag_->excludes(*text_flag_);
    file_flag_->excludes(*text_flag_);
}

void TextOptions::exclude(const programs::Argument& other) {
    for (auto* flag : {&text_flag_, &file_flag_, &verbatim_flag_}) flag->value().excludes(other);
}

std::string TextOptions::text() const {
    if (text_flag_->given()) return text_;
    const auto missing = [] {
        return programs::UsageError("give the text with -p TEXT, with -f FILE or on standard input");
    };
    const bool is_typed = file_ == programs::standard_stream && programs::is_terminal(stdin);
    if (is_typed && !file_flag_->given()) throw missing();
    std::string text = verbatim_ ? programs::read_file(file_) : programs::read_text(file_);
    if (text.empty() && !file_flag_->given()) throw missing();
    if (is_typed) check_typed_lines(text);
    return text;
}

void ModelOptions::declare(programs::Command& command, const std::string& context_help) {
    declare_model(command, "-m,--model", model, model_help).required();
    command.option("--quant", quant, "Convert the matrices as they load, to a format such as q4_0, q8_0, q4_k or f16");
    command.option("-c,--context", context, context_help, {.min = 1});
    command.option("--cache-type", cache_type, "The KV cache's format: f32, f16, q8_0 or q4_0; default: f16");
    command.flag("--explain", explain, "Print the plan to standard error");
    const programs::Argument described = compute.declare_explain_for(command);
    mpi_flag = command.flag("--mpi", mpi, "Under mpirun: give each rank a part of the model, on its own --device");
    mpi_flag->excludes(described);
    compute.declare(command);
}

std::vector<Device> ModelOptions::devices() const {
    if (!mpi) return compute.devices();
    mpi_job();
    std::vector<Device> chosen = compute.devices();
    if (chosen.size() > 1) throw programs::UsageError("--mpi: each rank has one --device; start a rank for each");
    return chosen;
}

bool ModelOptions::leads() const { return !mpi || mpi_job()->rank() == 0; }

LoadOptions ModelOptions::load_options() const {
    parse_cache_type(cache_type);
    return {.quant = programs::parse_weight_type(quant)};
}

std::int64_t ModelOptions::context_for(std::int64_t tokens) const {
    return context > 0 ? context : std::max(tokens, usual_context);
}

SessionOptions ModelOptions::session_options(const Model& loaded, const std::vector<Device>& devices,
                                             std::int64_t tokens, SessionOptions options) const {
    const std::int64_t limit = loaded.dimensions.context;
    if (context > limit && leads()) fmt::print(stderr, "the context is cut to the model's {} tokens\n", limit);
    options.cache_type = parse_cache_type(cache_type);
    options.compile = compute.compile_options();
    if (!leads()) options.compile.on_progress = {};
    if (mpi) options.cluster = mpi_job();
    options.context = std::min(context_for(tokens), limit);
    const std::int64_t fitted = choose_for_all(devices, options.cluster.get(), [&](const Capabilities& pool) {
        return context == 0 ? fitting_context(loaded, devices.front(), pool, options) : options.context;
    });
    if (context == 0) options.context = fitted;
    return options;
}

Session ModelOptions::start_session(const Model& loaded, const std::vector<Device>& devices,
                                    const SessionOptions& options) const {
    if (!leads()) {
        serve_session(loaded, devices.front(), options);
        std::exit(0);
    }
    Session session(loaded, devices, options);
    if (explain) fmt::print(stderr, "{}", session.explain());
    if (compute.profiling()) session.start_profiling();
    return session;
}

void ModelOptions::describe(const Session& session, const std::vector<Device>& devices) const {
    const std::string others = mpi ? fmt::format(" as one of {} ranks", mpi_job()->size()) : "";
    fmt::print(stderr, "{} on {}{}, with a context of {} tokens, in {:.0f} MB\n", model, programs::names_of(devices),
               others, session.context(), static_cast<double>(session.memory().total()) / 1e6);
}

void ModelOptions::finish_session(Session& session) const {
    if (compute.profiling()) compute.save_profile(session.stop_profiling());
}

void TokenizerOptions::declare(programs::Command& command) {
    command.option("--pre-tokenizer", pre_tokenizer_,
                   "How a GGUF cuts text into words, such as llama-bpe or qwen2; default: its tokenizer.ggml.pre");
}

const std::string& TokenizerOptions::pre_tokenizer() const {
    if (!pre_tokenizer_.empty() && find_pre_tokenizer(pre_tokenizer_) == nullptr)
        throw programs::UsageError(
            fmt::format("--pre-tokenizer is '{}', but must be one of {}", pre_tokenizer_, pre_tokenizer_names()));
    return pre_tokenizer_;
}

Tokenizer TokenizerOptions::open(const std::filesystem::path& model) const {
    return as_usage([&] { return Tokenizer::open(model, pre_tokenizer()); });
}

}  // namespace quern::llm

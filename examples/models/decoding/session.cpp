#include "models/decoding/session.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "models/files/finite.hpp"
#include "quern/error.hpp"

namespace quern::llm {
namespace {

constexpr std::int64_t least_fitted_context = 256;

/// The first and last batches of a feed leave some stages idle, which this keeps to a ninth of the time.
std::int64_t batches_to_overlap(const std::vector<Device>& devices, const SessionOptions& options) {
    if (devices.empty() || (options.cluster && devices.size() > 1))
        throw ArgumentError(fmt::format("the model was not set up for {} devices", devices.size()));
    const std::int64_t stages = options.cluster ? options.cluster->size() : std::ssize(devices);
    return std::max<std::int64_t>(8 * (stages - 1), 1);
}

}  // namespace

std::int64_t fitting_context(const Model& model, const Device& device, const Capabilities& capabilities,
                             SessionOptions options) {
    for (;; options.context /= 2) {
        const Pass::Options sizes = pass_options(model.dimensions, options);
        options.context = sizes.context;
        if (sizes.context < 2 * least_fitted_context) return sizes.context;
        if (!fits_buffer(model.dimensions, sizes.cache_type, sizes.context, capabilities)) continue;
        Forward forward(model, device, sizes, options);
        if (fits_memory(estimate_memory(forward.pass.graph(), {forward.output}, capabilities, options.compile),
                        capabilities))
            return sizes.context;
    }
}

void serve_session(const Model& model, const Device& device, const SessionOptions& options) {
    Forward forward(model, device, pass_options(model.dimensions, options), options);
    serve(forward.pass.graph(), {forward.output}, device, *options.cluster, options.compile);
}

Session::Session(const Model& model, const std::vector<Device>& devices, const SessionOptions& options)
    : dimensions_(model.dimensions),
      sizes_(pass_options(dimensions_, options)),
      stride_(sizes_.batch * batches_to_overlap(devices, options)),
      forward_(model, devices.front(), sizes_, options),
      plan_(forward_.compile(devices, options, options.feeds)),
      ledger_(forward_.pass.inputs(), 1, options.marks, sizes_.batch) {}

void Session::check(std::span<const Token> tokens) const {
    if (std::ssize(tokens) > context() - length())
        throw ArgumentError(fmt::format("the KV cache is full: it holds {} of {} tokens, and {} more do not fit",
                                        length(), context(), tokens.size()));
    if (!dimensions_.causal && (length() > 0 || std::ssize(tokens) > batch())) {
        throw ArgumentError(fmt::format(
            "the model must read all its tokens in one batch, since 'attention.causal' or 'is_causal' is false, but "
            "was given {} after {}, in batches of {}",
            tokens.size(), length(), batch()));
    }
    check_tokens(tokens, dimensions_);
}

void Session::run_batches(std::span<const Token> tokens, const std::function<void(std::int64_t)>& collect,
                          const Choice& choice) {
    const auto prepare = [this, &tokens](std::int64_t run) {
        const std::span rest = tokens.subspan(run * batch());
        ledger_.advance(plan_, forward_.pass.inputs(), std::array<std::int64_t, 1>{},
                        rest.first(std::min(batch(), std::ssize(rest))));
    };
    if (forward_.sampler) forward_.sampler->prepare(plan_, {&choice, 1});
    const std::int64_t start = length();
    try {
        plan_.run_series((std::ssize(tokens) + batch() - 1) / batch(), prepare, collect);
    } catch (...) {
        ledger_.rewind(0, start);
        throw;
    }
}

std::span<const float> Session::feed(std::span<const Token> tokens) {
    if (sizes_.logits == Logits::last) {
        append(tokens);
        return plan_.view(forward_.output);
    }
    check(tokens);
    logits_.resize(tokens.size() * vocabulary());
    run_batches(tokens, [this](std::int64_t run) {
        const std::span rest = std::span(logits_).subspan(run * batch() * vocabulary());
        plan_.read_into(forward_.output, rest.first(std::min(std::ssize(rest), batch() * vocabulary())));
    });
    return logits_;
}

void Session::append(std::span<const Token> tokens) {
    check(tokens);
    run_batches(tokens, {});
}

void Session::stream(std::span<const Token> tokens, const std::function<void(std::span<const float>)>& use) {
    check(tokens);
    run_batches(tokens, [this, &use, start = length()](std::int64_t run) {
        const std::int64_t rows = plan_.shape(forward_.output).front(), first = start + run * batch();
        logits_.resize(rows * vocabulary());
        plan_.read_into(forward_.output, logits_);
        for (std::int64_t row = 0; row < rows; ++row)
            check_logits(std::span(logits_).subspan(row * vocabulary(), vocabulary()), first + row);
        use(logits_);
    });
}

Token Session::choose_after(std::span<const Token> tokens, const Choice& choice) {
    check(tokens);
    run_batches(tokens, {}, choice);
    const Token token = plan_.read<Token>(forward_.output).front();
    if (token < 0) throw NumericError(no_choice_at(length() - 1));
    return token;
}

void Session::rewind(std::int64_t length) {
    if (length < 0 || length > this->length())
        throw ArgumentError(fmt::format("cannot rewind to {} tokens: the sequence has {}", length, this->length()));
    ledger_.rewind(0, length);
}

}  // namespace quern::llm

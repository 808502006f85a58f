#include "models/decoding/batch.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "quern/error.hpp"

namespace quern::llm {
namespace {

Pass::Options sizes_for_reading(const Dimensions& dimensions, const BatchOptions& options) {
    if (options.sequences < 1) throw ArgumentError(fmt::format("a batch cannot have {} sequences", options.sequences));
    if (options.cluster || options.masked || options.logits != Logits::last)
        throw ArgumentError("a batch takes no cluster and no mask, and gives only the last logits of a sequence");
    Pass::Options sizes = pass_options(dimensions, options, options.sequences);
    sizes.pool_pages = pages_for(std::max(options.pool, sizes.context));
    return sizes;
}

Pass::Options sizes_for_steps(Pass::Options reading, std::int64_t sequences) {
    reading.sequences = sequences, reading.logits = Logits::all;
    return reading;
}

/// The two plans share their weights and states.
MemoryUse memory_of_both(MemoryUse reader, const MemoryUse& stepper) {
    reader.activations += stepper.activations;
    return reader;
}

bool batch_fits(const Model& model, const Device& device, const Capabilities& capabilities,
                const BatchOptions& options) {
    const Pass::Options sizes = sizes_for_reading(model.dimensions, options);
    const auto estimate = [&](const Pass::Options& own) {
        Forward forward(model, device, own, options);
        return estimate_memory(forward.pass.graph(), {forward.output}, capabilities, options.compile);
    };
    return fits_buffer(model.dimensions, sizes.cache_type, sizes.pool_pages * page_tokens, capabilities) &&
           fits_memory(memory_of_both(estimate(sizes), estimate(sizes_for_steps(sizes, options.sequences))),
                       capabilities);
}

}  // namespace

BatchOptions fitting_batch(const Model& model, const Device& device, const Capabilities& capabilities,
                           BatchOptions options) {
    while ((options.pool > options.context || options.sequences > 1) &&
           !batch_fits(model, device, capabilities, options)) {
        if (options.pool <= options.context) options.sequences /= 2;
        options.pool = std::max(options.pool / 2, options.context);
    }
    return options;
}

Batch::Batch(const Model& model, const std::vector<Device>& devices, const BatchOptions& options)
    : dimensions_(model.dimensions),
      sizes_(sizes_for_reading(dimensions_, options)),
      seats_(options.sequences),
      stepper_({model, devices.at(0), sizes_for_steps(sizes_, seats_), options}, devices, options, options.steps),
      reader_({model, devices.at(0), sizes_, options, stepper_.forward.pass.states()}, devices, options, options.feeds),
      ledger_(reader_.forward.pass.inputs(), seats_, options.marks) {}

std::int64_t Batch::checked(std::int64_t seat) const {
    if (seat < 0 || seat >= seats_) throw ArgumentError(fmt::format("there is no seat {} among {}", seat, seats_));
    return seat;
}

std::int64_t Batch::free_pages() const {
    std::int64_t pages = sizes_.pool_pages;
    for (std::int64_t seat = 0; seat < seats_; ++seat) pages -= pages_for(length(seat));
    return pages;
}

std::int64_t Batch::pages_to_grow(std::span<const std::int64_t> seats, std::int64_t tokens) const {
    std::int64_t pages = 0;
    for (const std::int64_t seat : seats) pages += pages_for(length(seat) + tokens) - pages_for(length(seat));
    return pages;
}

void Batch::check_room(std::span<const std::int64_t> seats, std::int64_t tokens) const {
    for (const std::int64_t seat : seats) {
        if (length(seat) + tokens <= context()) continue;
        throw ArgumentError(
            fmt::format("a sequence has {} of its {} tokens, and {} more do not fit", length(seat), context(), tokens));
    }
    if (const std::int64_t needed = pages_to_grow(seats, tokens); needed > free_pages())
        throw ArgumentError(
            fmt::format("the KV cache is full: {} pages are needed, and {} free", needed, free_pages()));
}

void Batch::read(std::int64_t seat, std::span<const Token> tokens, const Choice& choice) {
    check_tokens(tokens, dimensions_);
    check_room({&seat, 1}, std::ssize(tokens));
    has_stepped_ = false;
    const std::int64_t start = length(seat), batch = sizes_.batch;
    if (const auto& sampler = reader_.forward.sampler) sampler->prepare(reader_.plan, {&choice, 1});
    try {
        reader_.plan.run_series((std::ssize(tokens) + batch - 1) / batch, [&](std::int64_t run) {
            const std::span rest = tokens.subspan(run * batch);
            ledger_.advance(reader_.plan, reader_.forward.pass.inputs(), {&seat, 1},
                            rest.first(std::min(batch, std::ssize(rest))));
        });
    } catch (...) {
        rewind(seat, start);
        throw;
    }
    ledger_.trim(seat);
}

void Batch::step(std::span<const std::int64_t> seats, std::span<const Token> tokens, std::span<const Choice> choices) {
    const auto& sampler = stepper_.forward.sampler;
    if (std::set(seats.begin(), seats.end()).size() != seats.size() || tokens.size() != seats.size() ||
        (sampler && choices.size() != seats.size()))
        throw ArgumentError("a step takes each of its seats once, with a token and any choice");
    check_tokens(tokens, dimensions_);
    check_room(seats, 1);
    has_stepped_ = true;
    if (sampler) sampler->prepare(stepper_.plan, choices);
    ledger_.advance(stepper_.plan, stepper_.forward.pass.inputs(), seats, tokens);
    try {
        stepper_.plan.run();
    } catch (...) {
        for (const std::int64_t seat : seats) rewind(seat, length(seat) - 1);
        throw;
    }
}

void Batch::rewind(std::int64_t seat, std::int64_t length) {
    if (length < 0 || length > this->length(seat))
        throw ArgumentError(fmt::format("cannot rewind to {} tokens: the sequence has {}", length, this->length(seat)));
    ledger_.rewind(seat, length);
    ledger_.trim(seat);
}

MemoryUse Batch::memory() const { return memory_of_both(reader_.plan.memory(), stepper_.plan.memory()); }

}  // namespace quern::llm

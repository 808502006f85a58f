#pragma once

#include "models/decoding/forward.hpp"
#include "models/decoding/ledger.hpp"

namespace quern::llm {

/// Far more than fill any device.
constexpr std::int64_t most_sequences = 4096;

/// It has no cluster and no mask, and each sequence gets the logits of its last token.
struct BatchOptions : SessionOptions {
    /// The most sequences at once.
    std::int64_t sequences = 32;
    /// The tokens that they hold together, where each one's count in whole pages. It is at least the context.
    std::int64_t pool = 0;
    /// As `feeds`, for the numbers of sequences in a step.
    std::vector<std::int64_t> steps{};
};

/// The options, with the pool and then the sequences halved until they fit a device with these capabilities. One
/// sequence and its context always stay. `device` itself is not used up.
BatchOptions fitting_batch(const Model& model, const Device& device, const Capabilities& capabilities,
                           BatchOptions options);

/// Many sequences going through a model, each in a seat of its own. They share a paged KV cache, on which one plan
/// reads a sequence's prompt, and another takes any of the sequences one token further.
///
/// A call that is given a bad token or seat, or finds no room, throws an ArgumentError and changes nothing. After any
/// other failure, its sequences are as after `rewind` to their old lengths.
class Batch {
public:
    Batch(const Model& model, const std::vector<Device>& devices, const BatchOptions& options);

    /// Appends `tokens` to a sequence, which an empty seat starts.
    void read(std::int64_t seat, std::span<const Token> tokens, const Choice& choice = {});
    /// Appends a token to each of these sequences, in one run. With `sampling`, each has a choice.
    void step(std::span<const std::int64_t> seats, std::span<const Token> tokens, std::span<const Choice> choices = {});
    /// With `sampling`, the token that is to follow each sequence of the last of those calls, or -1 if there is none.
    std::vector<Token> chosen() const { return latest().plan.read<Token>(latest().forward.output); }
    /// Without it, their logits.
    std::vector<float> logits() const { return latest().plan.read<float>(latest().forward.output); }

    /// As for a `Session`. Rewinding to the start frees the seat and its pages.
    void rewind(std::int64_t seat, std::int64_t length = 0);
    void mark(std::int64_t seat) { ledger_.mark(checked(seat)); }

    std::int64_t length(std::int64_t seat) const { return ledger_.length(checked(seat)); }
    std::int64_t seats() const { return seats_; }
    std::int64_t context() const { return sizes_.context; }
    std::int64_t vocabulary() const { return dimensions_.vocabulary; }
    std::int64_t pool() const { return sizes_.pool_pages * page_tokens; }
    std::int64_t free_pages() const;
    /// How many more of them these sequences need, to grow by so many tokens each.
    std::int64_t pages_to_grow(std::span<const std::int64_t> seats, std::int64_t tokens) const;

    std::string explain() const { return reader_.plan.explain() + stepper_.plan.explain(); }
    MemoryUse memory() const;
    /// Of the steps, or else of the prompts.
    Plan& plan(bool of_steps) { return (of_steps ? stepper_ : reader_).plan; }

private:
    struct Compiled {
        Compiled(Forward built, const std::vector<Device>& devices, const BatchOptions& options,
                 std::span<const std::int64_t> feeds)
            : forward(std::move(built)), plan(forward.compile(devices, options, feeds)) {}

        Forward forward;
        Plan plan;
    };
    const Compiled& latest() const { return has_stepped_ ? stepper_ : reader_; }
    std::int64_t checked(std::int64_t seat) const;
    void check_room(std::span<const std::int64_t> seats, std::int64_t tokens) const;

    Dimensions dimensions_;
    Pass::Options sizes_;
    std::int64_t seats_;
    Compiled stepper_, reader_;
    Ledger ledger_;
    bool has_stepped_ = false;
};

}  // namespace quern::llm

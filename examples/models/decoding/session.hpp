#pragma once

#include "models/decoding/forward.hpp"
#include "models/decoding/ledger.hpp"

namespace quern::llm {

/// `options.context`, halved until a session fits a device with these capabilities and leaves some memory to spare.
/// `device` itself is not used up.
std::int64_t fitting_context(const Model& model, const Device& device, const Capabilities& capabilities,
                             SessionOptions options);

/// Runs this rank's stage until rank 0's session ends.
void serve_session(const Model& model, const Device& device, const SessionOptions& options);

/// One sequence of tokens going through a model: a KV cache, and one plan for both prompts and decoding.
class Session {
public:
    Session(const Model& model, const Device& device, const SessionOptions& options = {})
        : Session(model, std::vector{device}, options) {}
    Session(const Model& model, const std::vector<Device>& devices, const SessionOptions& options = {});

    /// Appends `tokens` to the sequence. The result, [vocabulary] or [tokens, vocabulary], lasts until the next call.
    /// Throws an ArgumentError, and leaves the sequence as it was, if a token is unknown or the cache has no room.
    std::span<const float> feed(std::span<const Token> tokens);
    /// The same for tokens whose logits are not wanted.
    void append(std::span<const Token> tokens);
    /// The same, but `use` gets the logits of each batch in turn, so that a long text's need not all be held.
    /// Unlike `feed`, which leaves that to whoever reads them, it throws a NumericError if they are not finite.
    void stream(std::span<const Token> tokens, const std::function<void(std::span<const float>)>& use);
    /// With `sampling`, this takes the place of `feed` and `stream`. It returns the token that is to follow, or throws
    /// a NumericError if there is none.
    Token choose_after(std::span<const Token> tokens, const Choice& choice);

    /// Forgets all but the first `length` tokens. A session that `needs_marks` may forget more, back to a mark or to
    /// the start, and so it may if a run fails. `length()` then tells what is left.
    void rewind(std::int64_t length = 0);
    /// Lets it come back to the present length.
    void mark() { ledger_.mark(0); }
    /// Whether it has a recurrent state, or keeps only the windows of some layers.
    bool needs_marks() const { return ledger_.needs_marks(); }

    /// The tokens in the sequence.
    std::int64_t length() const { return ledger_.length(0); }
    std::int64_t batch() const { return sizes_.batch; }
    /// The fewest tokens that a long text should be fed in at once. Several devices need many batches to overlap.
    std::int64_t stride() const { return stride_; }
    std::int64_t context() const { return sizes_.context; }
    std::int64_t vocabulary() const { return dimensions_.vocabulary; }

    std::string explain() const { return plan_.explain(); }
    MemoryUse memory() const { return plan_.memory(); }
    void start_profiling() { plan_.start_profiling(); }
    Profile stop_profiling() { return plan_.stop_profiling(); }

private:
    void check(std::span<const Token> tokens) const;
    /// Appends the tokens, a batch in each run.
    void run_batches(std::span<const Token> tokens, const std::function<void(std::int64_t batch)>& collect,
                     const Choice& choice = {});

    Dimensions dimensions_;
    Pass::Options sizes_;
    std::int64_t stride_;
    Forward forward_;
    Plan plan_;
    Ledger ledger_;
    std::vector<float> logits_;
};

}  // namespace quern::llm

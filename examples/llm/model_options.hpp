#pragma once

#include "common/compute_options.hpp"
#include "models/decoding/session.hpp"
#include "models/text/tokenizer.hpp"
#include "quern/error.hpp"

namespace quern::llm {

constexpr const char* model_help =
    "A GGUF file, a Hugging Face folder, or a Hugging Face name such as owner/name or owner/name:Q4_K_M";

/// The result of `parse`, whose ArgumentErrors are the user's.
template <class Parse>
auto as_usage(Parse parse) {
    try {
        return parse();
    } catch (const ArgumentError& error) {
        throw programs::UsageError(error.what());
    }
}

/// A text that is given with -p, with -f, or on standard input.
class TextOptions {
public:
    void declare(programs::Command& command, const std::string& help);
    /// Refuses each of its flags beside `other`.
    void exclude(const programs::Argument& other);
    /// Throws a UsageError if there is none.
    std::string text() const;

private:
    std::string text_, file_{programs::standard_stream};
    bool verbatim_ = false;
    std::optional<programs::Argument> text_flag_, file_flag_, verbatim_flag_;
};

/// The flags of the commands that run a model.
struct ModelOptions {
    std::string model;
    std::string quant;
    std::string cache_type;
    /// Zero leaves the choice to `session_options`.
    std::int64_t context = 0;
    bool explain = false;
    bool mpi = false;
    programs::ComputeOptions compute;
    std::optional<programs::Argument> mpi_flag;

    void declare(programs::Command& command, const std::string& context_help);

    std::vector<Device> devices() const;
    /// False on the ranks that only serve.
    bool leads() const;
    /// Also checks the other flags.
    LoadOptions load_options() const;
    /// The context for so many tokens, as far as the flags decide it.
    std::int64_t context_for(std::int64_t tokens) const;
    /// `options` with room for `tokens`, unless --context, the model or the devices' memory allows fewer.
    SessionOptions session_options(const Model& loaded, const std::vector<Device>& devices, std::int64_t tokens,
                                   SessionOptions options = {}) const;
    /// A rank that does not lead serves its stage here, and then exits.
    Session start_session(const Model& loaded, const std::vector<Device>& devices, const SessionOptions& options) const;
    /// Tells the user what runs where.
    void describe(const Session& session, const std::vector<Device>& devices) const;
    /// Saves the profile, if one was asked for.
    void finish_session(Session& session) const;
};

/// The flags of the commands that use a model's tokenizer.
class TokenizerOptions {
public:
    void declare(programs::Command& command);

    /// Empty if none was given. Throws a UsageError for one that is unknown.
    const std::string& pre_tokenizer() const;
    Tokenizer open(const std::filesystem::path& model) const;

private:
    std::string pre_tokenizer_;
};

}  // namespace quern::llm

// The tiny random models that tests/fixtures/make_tiny_models.py writes, and transformers' logits for them.
#pragma once

#include <fmt/ranges.h>

#include "models/decoding/session.hpp"
#include "tests/support/scratch_folder.hpp"

namespace quern::llm::tiny {

inline const std::filesystem::path fixtures = QUERN_FIXTURES;
constexpr std::size_t vocabulary = 67;
/// The relative error that f32 arithmetic in another order may cause.
constexpr double equivalent = 1e-4;

std::vector<float> values_of(const Weight& weight);

/// A prompt, and what transformers makes of it.
struct Expected {
    explicit Expected(const std::string& model);
    std::span<const float> logits_at(std::size_t position) const {
        return std::span(logits).subspan(position * vocabulary, vocabulary);
    }
    /// As --tokens takes them.
    std::string token_list() const { return fmt::format("{}", fmt::join(tokens, ",")); }

    std::vector<Token> tokens;
    std::vector<float> logits;
};

/// The greatest relative L2 error of any position, or NaN if there is one.
double worst_error(std::span<const float> actual, std::span<const float> expected);

/// A relative path is one in the fixtures.
Model load(const std::filesystem::path& path, const LoadOptions& options = {});
Session exact_session(const Model& model, SessionOptions options);
std::vector<float> feed_in_pieces(Session& session, std::span<const Token> tokens, std::size_t piece);

struct HostOptions {
    Type cache_type = f32;
    bool fuse = true;
};
/// The logits from a plan that leaves every step to its reference, and so compiles nothing. Most of the tokens are fed
/// at once, and the rest one by one.
std::vector<float> logits_on_host(const Model& model, std::span<const Token> tokens, const HostOptions& options = {});
/// How far those of the model at `path` are from transformers' for the fixture `name`.
double error_on_host(const std::filesystem::path& path, const std::string& name, const HostOptions& options = {});

/// A copy of a fixture's folder for a test to change.
class ScratchModel : public test::ScratchFolder {
public:
    explicit ScratchModel(const std::string& fixture) { std::filesystem::copy(fixtures / fixture, path()); }

    void replace(const std::string& file, const std::string& before, const std::string& after) const {
        std::string content = read(file);
        write(file, content.replace(content.find(before), before.size(), after));
    }
};

/// ASCII as Windows' Notepad saves "Unicode".
std::string as_utf16(std::string_view ascii);

}  // namespace quern::llm::tiny

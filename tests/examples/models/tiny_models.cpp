#include "tests/examples/models/tiny_models.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/support/catch.hpp"
#include "tests/support/harness.hpp"

namespace quern::llm::tiny {

std::vector<float> values_of(const Weight& weight) { return decode(weight.type(), weight.bytes()); }

Expected::Expected(const std::string& model) {
    const WeightFile file = WeightFile::open(fixtures / model / "expected.safetensors");
    for (const float id : values_of(file["tokens"])) tokens.push_back(static_cast<Token>(id));
    logits = values_of(file["logits"]);
}

double worst_error(std::span<const float> actual, std::span<const float> expected) {
    REQUIRE(actual.size() == expected.size());
    double worst = 0;
    for (std::size_t first = 0; first < expected.size(); first += vocabulary) {
        double error = 0, size = 0;
        for (std::size_t i = first; i < first + vocabulary; ++i) {
            error += std::pow(actual[i] - expected[i], 2);
            size += std::pow(expected[i], 2);
        }
        if (std::isnan(error)) return error;
        worst = std::max(worst, std::sqrt(error / size));
    }
    return worst;
}

Model load(const std::filesystem::path& path, const LoadOptions& options) {
    return load_model(open_checkpoint(fixtures / path), options);
}

Session exact_session(const Model& model, SessionOptions options) {
    options.compile.precision = Precision::exact;
    return {model, test::device(), options};
}

std::vector<float> feed_in_pieces(Session& session, std::span<const Token> tokens, std::size_t piece) {
    session.rewind();
    std::vector<float> logits;
    for (std::size_t first = 0; first < tokens.size(); first += piece)
        std::ranges::copy(session.feed(tokens.subspan(first, std::min(piece, tokens.size() - first))),
                          std::back_inserter(logits));
    return logits;
}

std::vector<float> logits_on_host(const Model& model, std::span<const Token> tokens, const HostOptions& options) {
    const std::int64_t count = std::ssize(tokens), one_by_one = 4;
    Pass pass(model.dimensions, test::device(), {count, count, options.cache_type, Logits::all});
    const Value output = model.forward(pass);
    Plan plan = test::compile_with(pass.graph(), {output}, test::host_only(pass.graph(), options.fuse));

    std::vector<float> logits;
    for (std::int64_t past = 0, size = count - one_by_one; past < count; past += size, size = 1) {
        std::vector<Token> positions(size);
        std::iota(positions.begin(), positions.end(), static_cast<Token>(past));
        plan.set(pass.past(), past);
        plan.set(pass.ids(), tokens.subspan(past, size));
        plan.set(pass.positions(), positions);
        plan.run();
        std::ranges::copy(plan.read<float>(output), std::back_inserter(logits));
    }
    return logits;
}

double error_on_host(const std::filesystem::path& path, const std::string& name, const HostOptions& options) {
    const Expected expected(name);
    return worst_error(logits_on_host(load(path), expected.tokens, options), expected.logits);
}

std::string as_utf16(std::string_view ascii) {
    std::string bytes = "\xFF\xFE";
    for (const char letter : ascii) bytes += letter == '\n' ? std::string("\r\0\n\0", 4) : std::string{letter, '\0'};
    return bytes;
}

}  // namespace quern::llm::tiny

#include "models/hub/gguf_choice.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>

#include "common/command_line.hpp"
#include "common/strings.hpp"

namespace quern::llm {
namespace {

using programs::GgufName;
using programs::lower_case;

/// Not '_', which is part of a format's name: Q4_K must not choose Q4_K_S.
constexpr std::string_view word_ends = "-./";

bool is_companion(const std::string& stem) {
    const std::string name = lower_case(stem.substr(stem.rfind('/') + 1));
    // An importance file's name ends so. A model that was made with one may have the word in the middle.
    constexpr std::array starts{"imatrix", "mtp-", "eagle3-", "dflash-", "dspark-"};
    return name.find("mmproj") != std::string::npos || name.ends_with("imatrix") ||
           std::ranges::any_of(starts, [&](const char* start) { return name.starts_with(start); });
}

enum class Fit : std::uint8_t { none, inside, ending, whole };

Fit fit_of(std::string_view tag, std::string_view stem) {
    if (tag == stem) return Fit::whole;
    Fit fit = Fit::none;
    for (std::size_t at = stem.find(tag); at != std::string_view::npos; at = stem.find(tag, at + 1)) {
        const std::size_t end = at + tag.size();
        if (at > 0 && stem[at - 1] != '_' && word_ends.find(stem[at - 1]) == std::string_view::npos) continue;
        if (end == stem.size()) return Fit::ending;
        if (word_ends.find(stem[end]) != std::string_view::npos) fit = Fit::inside;
    }
    return fit;
}

/// The name's last word, such as Q4_K_M, if that chooses it, and otherwise its path.
std::string tag_for(const GgufName& model, std::span<const GgufName> models) {
    const std::string word = model.stem.substr(model.stem.find_last_of(word_ends) + 1);
    const std::vector<GgufName> named = models_named(word, models);
    return named.size() == 1 && named.front().stem == model.stem ? word : model.stem + ".gguf";
}

}  // namespace

std::vector<GgufName> gguf_models_in(std::span<const std::string> files) {
    std::map<std::string, GgufName> by_stem;
    for (const std::string& file : files) {
        if (!file.ends_with(".gguf")) continue;
        const GgufName name(file);
        GgufName& kept = by_stem.emplace(name.stem, name).first->second;
        kept.parts = std::min(kept.parts, name.parts);
    }
    std::vector<GgufName> models;
    for (const auto& [stem, name] : by_stem)
        if (!is_companion(stem)) models.push_back(name);
    return models;
}

std::vector<GgufName> models_named(std::string_view tag, std::span<const GgufName> models) {
    if (tag.empty()) return {models.begin(), models.end()};
    const std::string wanted = GgufName(lower_case(tag)).stem;
    std::vector<GgufName> named;
    Fit best = Fit::inside;
    for (const GgufName& model : models) {
        const Fit fit = fit_of(wanted, lower_case(model.stem));
        if (fit > best) named.clear();
        best = std::max(best, fit);
        if (fit == best) named.push_back(model);
    }
    return named;
}

GgufName choose_gguf(const std::string& repository, std::string_view tag, std::span<const GgufName> models) {
    const std::vector<GgufName> named = models_named(tag, models);
    if (named.size() == 1) return named.front();

    constexpr std::size_t most_listed = 100;
    const std::span<const GgufName> choices = named.empty() ? models : named;
    std::string text = fmt::format("{} has {}{}; choose one of these:", repository,
                                   named.empty() ? "no GGUF model" : "several GGUF models",
                                   tag.empty() ? "" : fmt::format(" for '{}'", tag));
    for (const GgufName& model : choices.first(std::min(choices.size(), most_listed)))
        text += fmt::format("\n  {}:{}", repository, tag_for(model, models));
    if (choices.size() > most_listed) text += fmt::format("\n  and {} more", choices.size() - most_listed);
    throw programs::UsageError(text);
}

}  // namespace quern::llm

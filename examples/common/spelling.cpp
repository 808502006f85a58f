#include "common/spelling.hpp"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "runtime/src/base/edit_distance.hpp"

namespace quern::programs {
namespace {

/// The flags of llama.cpp and whisper.cpp that have another name here.
constexpr std::array<std::pair<std::string_view, std::string_view>, 12> peers_flags{{{"hf", "--model"},
                                                                                     {"hfr", "--model"},
                                                                                     {"hf-repo", "--model"},
                                                                                     {"ctx-size", "--context"},
                                                                                     {"n-predict", "--max-tokens"},
                                                                                     {"sys", "--system"},
                                                                                     {"ngl", "--device"},
                                                                                     {"of", "--out"},
                                                                                     {"otxt", "--format"},
                                                                                     {"osrt", "--format"},
                                                                                     {"ovtt", "--format"},
                                                                                     {"oj", "--format"}}};

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

/// Neither "-" nor a negative number is one.
bool looks_like_flag(std::string_view word) { return word.size() > 1 && word[0] == '-' && !is_digit(word[1]); }

std::string_view without_dashes(std::string_view name) {
    return name.substr(std::min(name.find_first_not_of('-'), name.size()));
}

/// The name that `word` misspells, shortens or lengthens. Empty if none is near.
std::string nearest_name(std::string_view word, const std::vector<std::string>& names) {
    constexpr std::size_t most_edits = 2, shortest_prefix = 3;
    const std::string_view typed = without_dashes(word);
    std::string nearest;
    std::size_t fewest = SIZE_MAX;
    for (const std::string& name : names) {
        const std::string_view known = without_dashes(name);
        const std::size_t edits = detail::edit_distance(typed, known), shorter = std::min(typed.size(), known.size());
        const bool is_prefix = shorter >= shortest_prefix && typed.substr(0, shorter) == known.substr(0, shorter);
        if (edits >= fewest || !(is_prefix || edits <= std::min(most_edits, shorter / 2))) continue;
        nearest = name;
        fewest = edits;
    }
    return nearest;
}

/// With their dashes, and the long one last. A positional argument has none.
std::vector<std::string> flag_names(const CLI::Option& option) {
    std::vector<std::string> names;
    for (const std::string& name : option.get_snames()) names.push_back("-" + name);
    for (const std::string& name : option.get_lnames()) names.push_back("--" + name);
    return names;
}

const CLI::Option* find_flag(const CLI::App& command, std::string_view name) {
    for (const CLI::Option* option : command.get_options())
        if (std::ranges::count(flag_names(*option), name) != 0) return option;
    return nullptr;
}

bool takes_value(const CLI::Option& flag) { return flag.get_items_expected_max() > 0; }

std::vector<std::string> subcommands_of(const CLI::App& command) {
    std::vector<std::string> names;
    for (const CLI::App* subcommand : command.get_subcommands(nullptr)) names.push_back(subcommand->get_name());
    return names;
}

std::string pointer_to_help(const CLI::App& command) {
    const CLI::App* program = command.get_parent();
    return fmt::format("see `{}{} --help`", program != nullptr ? program->get_name() + " " : "", command.get_name());
}

std::string hint_for_flag(const CLI::App& command, const std::string& name) {
    for (const auto& [theirs, ours] : peers_flags)
        if (without_dashes(name) == theirs && find_flag(command, ours) != nullptr)
            return fmt::format("did you mean {}?", ours);
    std::vector<std::string> names;
    for (const CLI::Option* option : command.get_options())
        std::ranges::copy(flag_names(*option), std::back_inserter(names));
    if (const std::string nearest = nearest_name(name, names); !nearest.empty())
        return fmt::format("did you mean {}?", nearest);
    if (const CLI::Option* flag = find_flag(command, name.substr(0, 2)); flag != nullptr && takes_value(*flag))
        return fmt::format("if you meant {}, put a space before its value", name.substr(0, 2));
    return (subcommands_of(command).empty() ? "" : "a command comes first; ") + pointer_to_help(command);
}

[[noreturn]] void refuse_stray(const CLI::App& command, const std::string& word) {
    if (subcommands_of(command).empty())
        throw UsageError(fmt::format("'{}' belongs to no flag; put quotes around a value that has spaces, or {}", word,
                                     pointer_to_help(command)));
    const std::string nearest = nearest_name(word, subcommands_of(command));
    throw UsageError(fmt::format("there is no command '{}'; {}", word,
                                 nearest.empty() ? pointer_to_help(command) : "did you mean " + nearest + "?"));
}

/// All of `word` but the value in "--seed=1", "-n5" or "-oout.txt". A mere word may not follow a letter directly, since
/// "-otxt" or "-prompt" is far more likely another program's flag than -o or -p with a value.
std::string flag_name_in(const std::string& word) {
    const std::size_t equals = word.find('=');
    if (word.starts_with("--")) return word.substr(0, equals);
    const bool has_value = word.size() > 2 && (std::all_of(word.begin() + 2, word.end(), is_digit) ||
                                               word.find_first_of("./ ", 2) < equals);
    return has_value ? word.substr(0, 2) : word;
}

/// A text such as "-m names the model" only starts like one.
bool is_flag(const CLI::App& command, const std::string& word) {
    return word.find(' ') == std::string::npos && find_flag(command, flag_name_in(word)) != nullptr;
}

}  // namespace

void check_spelling(const CLI::App& command, std::span<const std::string> words) {
    std::set<const CLI::Option*> given;
    auto free_positionals = std::ranges::count_if(command.get_options(), &CLI::Option::get_positional);
    bool flags_ended = false;
    for (std::size_t at = 0; at < words.size(); ++at) {
        const std::string& word = words[at];
        if (flags_ended || !looks_like_flag(word)) {
            if (!flags_ended && std::ranges::count(subcommands_of(command), word) != 0)
                return check_spelling(*command.get_subcommand(word), words.subspan(at + 1));
            if (free_positionals-- == 0) refuse_stray(command, word);
            continue;
        }
        flags_ended = word == "--";
        if (flags_ended) continue;

        const std::string name = flag_name_in(word);
        const CLI::Option* flag = find_flag(command, name);
        if (flag == nullptr)
            throw UsageError(fmt::format("there is no flag {}; {}", name, hint_for_flag(command, name)));
        const std::string long_name = flag_names(*flag).back();
        if (!takes_value(*flag)) {
            if (word != name) throw UsageError(fmt::format("{} takes no value", name));
        } else if (!given.insert(flag).second) {
            throw UsageError(fmt::format("{} is given twice", long_name));
        } else if (word == name + '=' || (word == name && ++at == words.size())) {
            throw UsageError(fmt::format("{} needs a value", name));
        } else if (word == name && is_flag(command, words[at])) {
            throw UsageError(
                fmt::format("{0} needs a value, but the flag {1} follows; if that is the value, write {2}={1}", name,
                            words[at], long_name));
        }
    }
}

}  // namespace quern::programs

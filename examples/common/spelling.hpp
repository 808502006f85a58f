// Finds the mistakes in a command line that a parser would let pass, and says what was probably meant.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace quern::programs {

/// What may follow the name of a program or subcommand.
struct Syntax {
    struct Flag {
        /// With their dashes, and the long one last.
        std::vector<std::string> names;
        bool takes_value = false;
    };

    /// As "quern-llm generate".
    std::string command;
    std::vector<Flag> flags{};
    std::size_t positionals = 0;
    std::vector<std::string> subcommands{};
};

/// Throws a UsageError at the first mistake. Returns the place of the subcommand, where it stops, if there is one.
std::optional<std::size_t> check_spelling(const Syntax& syntax, std::span<const std::string> words);

}  // namespace quern::programs

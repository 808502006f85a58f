#include "ops/src/codegen/plain_kernel.hpp"

#include <algorithm>
#include <cctype>

#include "runtime/src/base/fail.hpp"
#include "runtime/src/base/text.hpp"

namespace quern::detail {
namespace {

/// Views into the source.
using Tokens = std::vector<std::string_view>;

bool is_identifier_letter(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

/// Words and single marks, without comments and preprocessor lines.
Tokens tokens_of(std::string_view rest) {
    Tokens tokens;
    const auto past = [&](std::string_view end) {
        return std::min(rest.find(end), rest.size() - end.size()) + end.size();
    };
    for (std::size_t length = 0; !rest.empty(); rest.remove_prefix(length)) {
        if (rest.starts_with("//") || rest.starts_with('#')) {
            length = past("\n");
        } else if (rest.starts_with("/*")) {
            length = past("*/");
        } else {
            length = std::max<std::size_t>(1, std::ranges::find_if_not(rest, is_identifier_letter) - rest.begin());
            if (std::isspace(static_cast<unsigned char>(rest[0])) == 0) tokens.push_back(rest.substr(0, length));
        }
    }
    return tokens;
}

bool has_qualifier(std::span<const std::string_view> tokens, const std::string& word) {
    return std::ranges::any_of(tokens, [&](std::string_view token) { return token == word || token == "__" + word; });
}

/// The tokens from the kernel's name to the brace that opens its body, or none.
std::span<const std::string_view> head_of_kernel(const Tokens& tokens, std::string_view name) {
    const auto ends_declaration = [](std::string_view token) { return token == ";" || token == "{" || token == "}"; };
    for (auto start = tokens.begin(); start != tokens.end();) {
        const auto end = std::find_if(start, tokens.end(), ends_declaration), named = std::find(start, end, name);
        if (end == tokens.end()) break;
        if (*end == "{" && end - named >= 3 && named[1] == "(" && end[-1] == ")" &&
            has_qualifier({start, named}, "kernel"))
            return {named, end + 1};
        start = end + 1;
    }
    return {};
}

std::string parameter_as_variable(const Launch& launch, std::span<const std::string_view> parameter) {
    const std::string name(parameter.back());
    const auto refuse = [&](std::string_view reason) {
        fail<BuildError>("the parameter '{}' of the kernel '{}' {}", name, launch.function, reason);
    };
    const bool is_pointer = std::ranges::count(parameter, "*") != 0;
    if (is_pointer && !has_qualifier(parameter, "global"))
        refuse("must point to global memory; declare local arrays inside the kernel");
    const auto argument = launch.arguments.find(name);
    if (argument == launch.arguments.end()) {
        std::vector<std::string> passed;
        passed.reserve(launch.arguments.size());
        for (const auto& entry : launch.arguments) passed.push_back(entry.first);
        refuse(fmt::format("has no argument; the launch passes {}", passed.empty() ? "none" : join(passed, ", ")));
    }
    if (is_pointer != std::holds_alternative<Address>(argument->second))
        refuse(is_pointer ? "is a pointer, but was passed a number" : "is a number, but was passed an address");
    const std::string declaration = join({parameter.begin(), parameter.end()}, " ");
    return is_pointer ? fmt::format(" {0} = (global void*)({1}_ + {1}_offset_);", declaration, name)
                      : fmt::format(" {} = {}_;", declaration, name);
}

}  // namespace

std::optional<std::string> with_named_arguments(const Launch& launch, std::string_view signature) {
    const std::string_view source = launch.source;
    const Tokens tokens = tokens_of(source);
    const auto head = head_of_kernel(tokens, launch.function);
    if (head.empty()) return {};

    std::string variables;
    const auto parameters = head.subspan(2, head.size() - 4);
    for (auto start = parameters.begin(); start != parameters.end();) {
        const auto end = std::find(start, parameters.end(), ",");
        if (end - start > 1) variables += parameter_as_variable(launch, {start, end});
        start = end == parameters.end() ? end : end + 1;
    }
    const std::size_t begin = head.front().data() - source.data(), end = head.back().data() + 1 - source.data();
    const std::string line_ends(std::ranges::count(source.substr(begin, end - begin), '\n'), '\n');
    return fmt::format("{}{} {{{}{}{}", source.substr(0, begin), signature, variables, line_ends, source.substr(end));
}

}  // namespace quern::detail

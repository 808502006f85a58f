#include "ops/src/codegen/program_text.hpp"

#include <algorithm>
#include <limits>

#include "kernels/embedded.hpp"
#include "ops/src/codegen/plain_kernel.hpp"
#include "runtime/src/base/fail.hpp"
#include "runtime/src/base/text.hpp"
#include "runtime/src/formats/shapes.hpp"

namespace quern::detail {
namespace {

/// The identifier that ends at `end`.
std::string word_before(std::string_view line, std::size_t end) {
    const std::size_t start = line.find_last_of(" *", end - 1) + 1;
    return std::string(line.substr(start, end - start));
}

std::string head_text(const Launch& launch) {
    std::string text = macros_text(launch) + "typedef struct {\n";
    for (const auto& [name, argument] : launch.arguments)
        text += fmt::format("    {} {};\n", field_type(argument), name);
    std::vector<std::string> parameters, images;
    for (const auto& [name, image] : launch.images) {
        text += fmt::format("    int {}_pixel;\n", name);
        images.push_back(name + "_image");
        parameters.push_back("read_only image1d_buffer_t " + images.back());
    }
    text += "} Args;\n";
    if (images.empty()) return text;
    return fmt::format("{}#define IMAGE_PARAMETERS {}\n#define IMAGES {}\n", text, join(parameters, ", "),
                       join(images, ", "));
}

}  // namespace

bool needs_64_bits(const Size& size) {
    return size.max() > std::numeric_limits<std::int32_t>::max() ||
           size.min() < std::numeric_limits<std::int32_t>::min();
}

std::string_view field_type(const Launch::Argument& argument) {
    if (const auto* size = std::get_if<Size>(&argument)) return needs_64_bits(*size) ? "long" : "int";
    return std::holds_alternative<Address>(argument) ? "global uchar*" : "float";
}

std::string in_own_scope(std::string_view text, const std::string& suffix) {
    std::set<std::string> names, macros;
    for (std::size_t at = 0; at < text.size();) {
        const std::string_view line = text.substr(at, text.find('\n', at) - at);
        at += line.size() + 1;
        if (line.starts_with("#define "))
            macros.insert(word_before(line, std::min(line.size(), line.find_first_of(" (", 8))));
        if (line.starts_with("INLINE ")) names.insert(word_before(line, line.find('(')));
        if ((line.starts_with("} ") || line.starts_with("typedef ")) && line.ends_with(';'))
            names.insert(word_before(line, line.size() - 1));
    }
    std::string scoped;
    for (const auto& name : names) scoped += fmt::format("#define {0} {0}{1}\n", name, suffix);
    scoped += text;
    macros.merge(names);
    for (const auto& macro : macros) scoped += fmt::format("#undef {}\n", macro);
    return scoped;
}

std::string Includer::expand_as(const std::string& name, std::string_view path,
                                const std::map<std::string, std::string>& defines) {
    std::map<std::string, std::string> own;
    std::string before, after;
    for (const auto& [prefixed, value] : defines) {
        if (!prefixed.starts_with(name + '_')) continue;
        const std::string macro = prefixed.substr(name.size() + 1);
        own[macro] = value;
        before += fmt::format("#undef {0}\n#define {0} {1}\n", macro, value);
        if (defines.contains(macro)) after += fmt::format("#define {} {}\n", macro, defines.at(macro));
    }
    return in_own_scope(before + expand(path, own), '_' + name) + after;
}

std::string Includer::expand(std::string_view path, const std::map<std::string, std::string>& defines) {
    if (seen_.contains(path)) return {};
    const std::string_view source = embedded_kernel(path);
    if (source.empty()) fail<BuildError>("there is no kernel file '{}'", path);
    return expand_source(path, source, defines);
}

std::string Includer::expand_source(std::string_view path, std::string_view source,
                                    const std::map<std::string, std::string>& defines) {
    constexpr std::string_view include = "#include ", include_as = "#include_as ", once = "#pragma once";
    std::string_view rest = source;

    // With these marks, the compiler's log names the files' own lines.
    const auto mark = [&](int line) { return fmt::format("#line {} \"{}\"\n", line, path); };
    std::string text = mark(1);
    bool shared = false;
    for (int number = 1; !rest.empty(); ++number) {
        const std::string_view line = rest.substr(0, rest.find('\n'));
        rest.remove_prefix(std::min(rest.size(), line.size() + 1));
        if (line.starts_with(include)) {
            std::string target(line.substr(include.size()));
            if (const auto macro = defines.find(target); macro != defines.end()) target = macro->second;
            if (target.starts_with('"')) text += expand(target.substr(1, target.size() - 2), defines);
            text += mark(number + 1);
        } else if (line.starts_with(include_as)) {
            const std::size_t quote = line.find('"');
            text += expand_as(word_before(line, quote - 1), line.substr(quote + 1, line.size() - quote - 2), defines);
            text += mark(number + 1);
        } else {
            shared = shared || line == once;
            text.append(line == once ? "" : line).push_back('\n');
        }
    }
    if (!shared) return text;
    seen_.emplace(path);
    shared_text_ += text;
    return {};
}

std::string macros_text(const Launch& launch) {
    std::string text = fmt::format("#define GROUP_SIZE {}\n", launch.group_size);
    for (const auto& [name, value] : launch.defines) text += fmt::format("#define {} {}\n", name, value);
    return text;
}

std::string program_key(const Launch& launch) {
    return fmt::format("{} {} {}\n{}{}", launch.file, launch.function, launch.local_bytes, head_text(launch),
                       launch.source);
}

std::string entry_name(const Launch& launch) { return "quern_" + launch.function; }

std::string program_text(const Launch& launch) {
    std::vector<std::string> parameters, fields;
    for (const auto& [name, argument] : launch.arguments) {
        parameters.push_back(fmt::format("{} {}_", field_type(argument), name));
        fields.push_back(name + '_');
        if (!std::holds_alternative<Address>(argument)) continue;
        parameters.push_back(fmt::format("long {}_offset_", name));
        fields.back() += fmt::format(" + {}_offset_", name);
    }
    for (const auto& [name, image] : launch.images) {
        parameters.push_back(fmt::format("read_only image1d_buffer_t {0}_image, int {0}_pixel_", name));
        fields.push_back(name + "_pixel_");
    }
    Includer includer;
    std::string skeleton;
    if (launch.source.empty()) {
        skeleton = head_text(launch) + includer.expand(launch.file, launch.defines);
    } else if (const auto plain =
                   with_named_arguments(launch, fmt::format("{}({})", entry_name(launch), join(parameters, ", ")))) {
        const std::string text = includer.expand_source(launch.file, *plain, launch.defines);
        return includer.shared_text() + macros_text(launch) + text;
    } else {
        includer.expand("lib/common.cl", {});
        skeleton = head_text(launch) + includer.expand_source(launch.file, launch.source, launch.defines);
    }
    const std::string entry = includer.expand("lib/entry.cl", {});
    return fmt::format(
        "{}#define AWAIT_INPUTS()\n{}#define ENTRY {}\n#define BODY {}\n#define PARAMETERS {}\n#define FIELDS {}\n"
        "#define LOCAL_BYTES {}\n{}",
        includer.shared_text(), skeleton, entry_name(launch), launch.function, join(parameters, ", "),
        join(fields, ", "), round_up(std::max<std::int64_t>(launch.local_bytes, 1), 64), entry);
}

}  // namespace quern::detail

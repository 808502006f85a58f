#include "ops/src/codegen/chain_text.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ops/src/codegen/program_text.hpp"
#include "runtime/src/base/text.hpp"
#include "runtime/src/formats/shapes.hpp"

namespace quern::detail {
namespace {

/// Its arguments stay in local memory, a word each, where they take no registers.
std::string link_text(const Launch& launch, const std::string& suffix, Includer& includer) {
    std::string text = macros_text(launch) + "typedef struct {\n";
    for (const auto& [name, argument] : launch.arguments)
        text += fmt::format("    {} {} __attribute__((aligned(8)));\n", field_type(argument), name);
    text += "} LinkArgs;\n#define Args local LinkArgs\n";
    return includer.expand_in_scope(text, {"LinkArgs"}, launch.file, launch.defines, suffix, launch.function);
}

}  // namespace

std::int64_t ChainShape::local_bytes() const {
    const std::size_t records = chaining.overlaps_links ? links : 1;
    return round_up(scratch_bytes, 64) + 8 * static_cast<std::int64_t>(records * record_words + buffers + sizes + 2);
}

std::string chain_text(const ChainShape& shape) {
    Includer includer;
    std::string links = shape.chaining.overlaps_links ? "" : "#define AWAIT_INPUTS()\n", cases;
    for (std::size_t kind = 0; kind < shape.kinds.size(); ++kind) {
        links += link_text(shape.kinds[kind], fmt::format("_{}", kind), includer);
        cases += fmt::format(
            "case {0}: {1}_{0}((local const LinkArgs_{0}*)(link + 1), group, link->groups, scratch); break; ", kind,
            shape.kinds[kind].function);
    }
    std::vector<std::string> parameters;
    std::string bases = "bases[0] = 0;";
    for (std::size_t base = 1; base <= shape.buffers + shape.sizes; ++base) {
        parameters.push_back(fmt::format("{} base{}", base <= shape.buffers ? "global uchar*" : "long", base));
        bases += fmt::format(" bases[{0}] = (long)base{0};", base);
    }
    Launch entry{.file = shape.chaining.file, .function = {}, .group_size = shape.chaining.group_size};
    entry.define("PARAMETERS", join(parameters, ", ")).define("SET_BASES", bases).define("RUN_LINK", cases);
    entry.define("BASE_COUNT", std::ssize(parameters) + 1)
        .define("LOCAL_BYTES", round_up(std::max<std::int64_t>(shape.scratch_bytes, 1), 64));
    entry.define("LINKS", std::to_string(shape.links)).define("RECORD_WORDS", std::to_string(shape.record_words));
    if (shape.calls_roll) includer.expand("lib/roll_call.cl", {});
    const std::string kernel = includer.expand(entry.file, {});
    std::string head = shape.calls_roll ? "#define CALLS_ROLL\n" : "";
    if (shape.chaining.looks_ahead)
        head += fmt::format("#define LOOKAHEAD_WORD {}\n", shape.record_words - ChainShape::lookahead_words);
    return head + includer.shared_text() + links + macros_text(entry) + kernel;
}

}  // namespace quern::detail

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <quern/type.hpp>

#include "info/commands.hpp"
#include "info/json.hpp"
#include "info/op_catalogue.hpp"

namespace quern::info {
namespace {

struct TypeKind {
    std::string_view name;
    bool (*holds)(Type type);

    std::vector<std::string> members() const {
        std::vector<std::string> names;
        for (const Type type : all_types())
            if (holds(type)) names.emplace_back(name_of(type));
        return names;
    }
};
constexpr std::array type_kinds{TypeKind{"floats", is_float}, TypeKind{"integers", is_integer},
                                TypeKind{"blocks", is_quantized}};

/// Names a kind in place of all its members.
std::string types_text(const CatalogueEntry& op) {
    std::vector<std::string> words;
    for (const TypeKind& kind : type_kinds) {
        std::vector<std::string> taken = kind.members();
        if (std::erase_if(taken, [&](const auto& name) { return std::ranges::count(op.types, name) == 0; }) == 0)
            taken = {std::string(kind.name)};
        words.insert(words.end(), taken.begin(), taken.end());
    }
    return fmt::format("{}{}{}", op.operand, op.operand.empty() ? "" : ": ", fmt::join(words, ", "));
}

std::string variants_text(const CatalogueEntry& op) {
    if (op.kind == "view") return "a view";
    if (op.kind == "composite") return fmt::format("made of {}", fmt::join(op.parts, ", "));
    return fmt::format("{}", fmt::join(op.variants, ", "));
}

constexpr std::string_view ops_page_head = R"(# Ops

Each op is a function in `quern/ops.hpp`, whose headers describe its operands and options. An op means what it does in
PyTorch, or in ggml where PyTorch lacks it, but `gelu` is the tanh form and `round` takes halves away from zero.
Operands may be views, symbolic in size or empty.

This page is the output of `quern-info ops --markdown`.

*Types* are those that the op accepts for its first operand, unless another is named. *Gradient* says whether
[`gradients`](gradients.md) can pass through it. *Variants* are the ways to run it, as `family/name`. A device tries its
own family's in this order, and then the generic ones.

| Kind | Types |
|---|---|
)";

}  // namespace

void print_ops(bool json) {
    Json list = Json::array();
    for (const CatalogueEntry& op : catalogue_of_ops()) {
        if (json)
            list.push_back({{"name", op.name},
                            {"family", op.category},
                            {"kind", op.kind},
                            {"types", op.types},
                            {"gradient", op.has_gradient},
                            {"variants", op.variants}});
        else
            fmt::print("{:<23} {:<28} {}\n", op.name, types_text(op), variants_text(op));
    }
    if (json) print_json(list);
}

void print_ops_page() {
    fmt::print("{}", ops_page_head);
    for (const TypeKind& kind : type_kinds) fmt::print("| {} | {} |\n", kind.name, fmt::join(kind.members(), ", "));
    std::string category;
    for (const CatalogueEntry& op : catalogue_of_ops()) {
        if (op.category != category)
            fmt::print("\n## {}\n\n| Op | Types | Gradient | Variants |\n|---|---|---|---|\n", category = op.category);
        fmt::print("| `{}` | {} | {} | {} |\n", op.name, types_text(op), op.has_gradient ? "yes" : "no",
                   variants_text(op));
    }
}

}  // namespace quern::info

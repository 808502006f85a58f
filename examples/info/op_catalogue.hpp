// The public ops by category, with the types that their own shape inference accepts.
#pragma once

#include <string>
#include <vector>

namespace quern::info {

struct CatalogueEntry {
    /// "Other" for an op of the registry that has no example call.
    std::string category, name;
    /// "kernel", "view" or "composite".
    std::string kind{};
    /// The operand whose types are listed, if it is not the first.
    std::string operand{};
    std::vector<std::string> types{};
    /// A composite has no variants, but parts: the ops that it is made of.
    std::vector<std::string> variants{}, parts{};
    /// Whether `gradients` can pass through it.
    bool has_gradient = false;
};

std::vector<CatalogueEntry> catalogue_of_ops();

}  // namespace quern::info

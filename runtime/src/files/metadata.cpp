#include <array>

#include "quern/weight_file.hpp"
#include "runtime/src/base/fail.hpp"

namespace quern {
namespace {

/// In the order of Metadata::Item.
constexpr std::array<std::string_view, std::variant_size_v<Metadata::Item>> kinds{
    "a boolean", "an integer", "a number", "a string", "a list of integers", "a list of numbers", "a list of strings"};

}  // namespace

Metadata::Item Metadata::item_like(std::string_view key, const Item& example) const {
    const auto entry = items_.find(key);
    if (entry == items_.end()) detail::fail<FileError>("{} has no setting '{}'", source_, key);
    const Item& item = entry->second;
    if (item.index() == example.index()) return item;

    if (const auto* integer = std::get_if<std::int64_t>(&item); integer && std::holds_alternative<double>(example))
        return static_cast<double>(*integer);
    if (const auto* integers = std::get_if<std::vector<std::int64_t>>(&item);
        integers && std::holds_alternative<std::vector<double>>(example))
        return std::vector<double>(integers->begin(), integers->end());
    detail::fail<FileError>("{}: '{}' is {}, not {}", source_, key, kinds[item.index()], kinds[example.index()]);
}

}  // namespace quern

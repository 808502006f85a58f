#include "graph/src/files/item.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "runtime/src/base/fail.hpp"
#include "runtime/src/files/header.hpp"

namespace quern::detail {

void JsonItem::refuse(std::string_view reason) const {
    fail<FileError>("{} {}", place_.empty() ? "its description" : place_, reason);
}

const std::string& JsonItem::text() const {
    if (!is_text()) refuse("must be a string");
    return json_->get_ref<const std::string&>();
}

std::int64_t JsonItem::integer() const {
    if (!json_->is_number_integer() ||
        (json_->is_number_unsigned() && !std::in_range<std::int64_t>(json_->get<std::uint64_t>())))
        refuse("must be an integer of 64 bits");
    return json_->get<std::int64_t>();
}

double JsonItem::real() const {
    using Limits = std::numeric_limits<double>;
    if (json_->is_number()) return json_->get<double>();
    const std::string_view word = is_text() ? std::string_view(text()) : "";
    if (word != "nan" && word != "inf" && word != "-inf") refuse("must be a number");
    return word == "nan" ? Limits::quiet_NaN() : word == "inf" ? Limits::infinity() : -Limits::infinity();
}

std::vector<JsonItem> JsonItem::items() const {
    if (!json_->is_array()) refuse("must be a list");
    std::vector<JsonItem> items;
    items.reserve(json_->size());
    for (const auto& item : *json_) items.emplace_back(item, fmt::format("{}[{}]", place_, items.size()));
    return items;
}

const nlohmann::json::object_t& JsonItem::object() const {
    if (!json_->is_object()) refuse("must be an object");
    return json_->get_ref<const nlohmann::json::object_t&>();
}

JsonItem JsonItem::member(const std::string& key, const nlohmann::json& json) const {
    const std::string quoted = in_quotes(key), shown = quoted.substr(1, quoted.size() - 2);
    return {json, place_.empty() ? shown : place_ + "." + shown};
}

std::vector<std::pair<std::string, JsonItem>> JsonItem::entries() const {
    std::vector<std::pair<std::string, JsonItem>> entries;
    for (const auto& [key, json] : object()) entries.emplace_back(key, member(key, json));
    return entries;
}

void JsonItem::allow_only(std::initializer_list<std::string_view> keys) const {
    for (const auto& entry : object())
        if (std::ranges::count(keys, entry.first) == 0) refuse("has the unknown key " + in_quotes(entry.first));
}

std::optional<JsonItem> JsonItem::find(const std::string& key) const {
    const auto entry = object().find(key);
    return entry == object().end() ? std::nullopt : std::optional(member(key, entry->second));
}

JsonItem JsonItem::operator[](const std::string& key) const {
    auto found = find(key);
    if (!found) refuse("lacks the key " + in_quotes(key));
    return *std::move(found);
}

}  // namespace quern::detail

#pragma once

#include <nlohmann/json.hpp>
#include <optional>

namespace quern::detail {

/// A part of a graph file's description. Each accessor throws a FileError that says where the part is, unless it has
/// the right form. Nothing here copies or prints JSON, which would recurse as deep as the file likes.
class JsonItem {
public:
    JsonItem(const nlohmann::json& json, std::string place) : json_(&json), place_(std::move(place)) {}

    [[noreturn]] void refuse(std::string_view reason) const;

    bool is_text() const { return json_->is_string(); }
    const std::string& text() const;
    std::int64_t integer() const;
    /// A number, or "inf", "-inf" or "nan".
    double real() const;
    std::vector<JsonItem> items() const;
    std::vector<std::pair<std::string, JsonItem>> entries() const;

    /// A key that this reader would pass over might change what the file means.
    void allow_only(std::initializer_list<std::string_view> keys) const;
    std::optional<JsonItem> find(const std::string& key) const;
    JsonItem operator[](const std::string& key) const;

private:
    const nlohmann::json::object_t& object() const;
    JsonItem member(const std::string& key, const nlohmann::json& json) const;

    const nlohmann::json* json_;
    /// As "nodes[3].shape". Empty for the whole.
    std::string place_;
};

}  // namespace quern::detail

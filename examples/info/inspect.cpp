#include <fmt/ranges.h>

#include <quern/weight_file.hpp>

#include "common/os.hpp"
#include "info/commands.hpp"
#include "info/json.hpp"

namespace quern::info {
namespace {

constexpr std::size_t shown_items = 6;
constexpr std::size_t shown_bytes = 80;

Json to_json(const Metadata::Item& item) {
    return std::visit([](const auto& value) { return Json(value); }, item);
}

std::int64_t bytes_in(const Weight& weight) { return bytes_of(weight.type(), weight.rows() * weight.columns()); }

/// One short line, even for a vocabulary or a chat template.
std::string abridge(const Json& value) {
    if (value.is_array() && value.size() > shown_items) {
        return fmt::format("{} and {} more", to_text(Json(value.begin(), value.begin() + shown_items)),
                           value.size() - shown_items);
    }
    if (value.is_string()) {
        const auto& text = value.get_ref<const std::string&>();
        if (text.size() > shown_bytes)
            return fmt::format("{} and {} more bytes", to_text(text.substr(0, shown_bytes)), text.size() - shown_bytes);
    }
    return to_text(value);
}

Json to_json(const WeightFile& file) {
    // Adding to an ordered object would search it each time.
    std::map<std::string, Json> metadata;
    Json tensors = Json::array();
    for (const auto& [key, item] : file.metadata().items()) metadata[key] = to_json(item);
    for (const Weight& weight : file.weights()) {
        tensors.push_back({{"name", weight.name()},
                           {"type", name_of(weight.type())},
                           {"shape", weight.shape()},
                           {"bytes", bytes_in(weight)}});
    }
    return {{"name", file.name()}, {"format", file.format()}, {"metadata", metadata}, {"tensors", std::move(tensors)}};
}

void print_text(const WeightFile& file) {
    std::int64_t values = 0, bytes = 0;
    for (const Weight& weight : file.weights()) {
        values += weight.rows() * weight.columns();
        bytes += bytes_in(weight);
    }
    fmt::print("{}: {}, {} tensors, {} values in {} bytes\n", file.name(), file.format(), file.weights().size(), values,
               bytes);
    fmt::print("\nMetadata\n");
    for (const auto& [key, item] : file.metadata().items())
        fmt::print("  {:<44} {}\n", printable(key), abridge(to_json(item)));
    fmt::print("\nTensors\n");
    for (const Weight& weight : file.weights()) {
        fmt::print("  {:<44} {}[{}]\n", printable(weight.name()), name_of(weight.type()),
                   fmt::join(weight.shape(), ", "));
    }
}

}  // namespace

void print_weight_file(const std::string& path, bool json) {
    const WeightFile file = WeightFile::open(programs::path_of(path));
    if (json) {
        print_json(to_json(file));
    } else {
        print_text(file);
    }
}

}  // namespace quern::info

#include "benchmarks/llm/report.hpp"

#include <fmt/core.h>

#include "benchmarks/common/json.hpp"

namespace quern::bench {
namespace {

std::string table_line(std::string_view test, std::int64_t tokens, std::int64_t depth,
                       const std::optional<Speed>& speed) {
    if (!speed) return {};
    return fmt::format("{:<7}{:>7}{:>7}{:>12.1f}  {:.1f} to {:.1f}\n", test, tokens, depth, speed->median, speed->min,
                       speed->max);
}

void add_test(Json& object, const std::string& test, std::int64_t tokens, const std::optional<Speed>& speed) {
    object[test + "_tokens"] = tokens;
    object[test + "_tokens_per_s"] = speed ? Json(speed->median) : Json();
    object[test + "_tokens_per_s_range"] = speed ? Json::array({speed->min, speed->max}) : Json();
}

}  // namespace

std::string LlmReport::table() const {
    const std::string sum = sequences > 1 ? fmt::format(", decode summed over {} sequences", sequences) : "";
    std::string text = fmt::format("{} on {}, medians of {}{}\n{:<7}{:>7}{:>7}{:>12}  range\n", model, device, repeats,
                                   sum, "test", "tokens", "depth", "tokens/s");
    for (std::size_t i = 0; i < results.size(); ++i) {
        const LlmResult& result = results[i];
        text += table_line("prompt", result.prompt_tokens, result.depth, result.prompt);
        // The results of one depth share a decode test.
        if (i + 1 == results.size() || results[i + 1].depth != result.depth)
            text += table_line("decode", result.decode_tokens, result.depth, result.decode);
    }
    return text;
}

std::string LlmReport::json() const {
    Json objects = Json::array();
    for (const auto& result : results) {
        Json object{{"model", model},
                    {"device", device},
                    {"repeats", repeats},
                    {"sequences", sequences},
                    {"depth", result.depth}};
        add_test(object, "prompt", result.prompt_tokens, result.prompt);
        add_test(object, "decode", result.decode_tokens, result.decode);
        objects.push_back(std::move(object));
    }
    return text_of(objects.size() == 1 ? objects[0] : objects);
}

}  // namespace quern::bench

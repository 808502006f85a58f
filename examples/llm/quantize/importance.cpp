#include "llm/quantize/importance.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <fstream>

#include "common/read_file.hpp"
#include "quern/error.hpp"
#include "quern/weight_file.hpp"

namespace quern::llm {
namespace {

/// Each weight has NAME.in_sum2, with a row of sums for each matrix, and NAME.counts, with the tokens behind each row.
void read_gguf_importance(const WeightFile& file, Importance& importance) {
    constexpr std::string_view ending = ".in_sum2";
    for (const Weight& sums : file.weights()) {
        if (!sums.name().ends_with(ending)) continue;
        const std::string name = sums.name().substr(0, sums.name().size() - ending.size());
        const Weight stored_counts = file[name + ".counts"];
        const std::vector<float> counts = decode(stored_counts.type(), stored_counts.bytes());
        if (std::ssize(counts) != sums.rows())
            throw FileError(fmt::format("{}: the sums and counts of '{}' do not match", file.name(), name));
        std::vector<float>& means = importance.columns[name] = decode(sums.type(), sums.bytes());
        for (std::size_t i = 0; i < means.size(); ++i) {
            const float count = counts[i / sums.columns()];
            means[i] = count > 0 ? means[i] / count : 1;
        }
    }
}

/// A count of entries, each with a name, a count of calls, and the calls' means summed. Lengths and counts are i32.
void read_older_importance(std::string_view file, Importance& importance) {
    const auto take = [&](std::int64_t size) {
        if (size < 0 || size > std::ssize(file))
            throw FileError(fmt::format("{} is cut off, or is not an importance file", importance.source));
        const std::string_view taken = file.substr(0, size);
        file.remove_prefix(size);
        return taken;
    };
    const auto number = [&]() -> std::int64_t {
        std::int32_t value = 0;
        std::memcpy(&value, take(sizeof value).data(), sizeof value);
        return value;
    };
    for (std::int64_t entries = number(); entries > 0; --entries) {
        std::vector<float>& means = importance.columns[std::string(take(number()))];
        const auto calls = static_cast<float>(std::max<std::int64_t>(number(), 1));
        means = decode(f32, std::as_bytes(std::span(take(number() * 4))));
        for (float& mean : means) mean /= calls;
    }
}

/// GGUF, or a failed download, which WeightFile recognises.
bool is_for_weight_file(std::string_view contents) {
    const std::string_view start = contents.substr(0, 4);
    return start == "GGUF" || start == "vers" || start == "<!DO" || start == "<!do" || start == "<htm";
}

/// A model that is given by mistake is too large to read whole, but a pipe can be read only once.
bool can_be_mapped(const std::filesystem::path& path) {
    if (!std::filesystem::is_regular_file(path)) return false;
    std::string start(4, '\0');
    std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
    return is_for_weight_file(start);
}

}  // namespace

Importance read_importance(const std::filesystem::path& path) {
    Importance importance{.source = path.string()};
    if (can_be_mapped(path))
        read_gguf_importance(WeightFile::open(path), importance);
    else if (const std::string contents = programs::read_file(path); is_for_weight_file(contents))
        read_gguf_importance(WeightFile::borrow(std::as_bytes(std::span(contents)), importance.source), importance);
    else
        read_older_importance(contents, importance);
    if (importance.columns.empty())
        throw FileError(fmt::format("{} is not an importance file; llama-imatrix writes those", importance.source));
    for (const auto& [name, means] : importance.columns) {
        if (!std::ranges::all_of(means, [](float mean) { return std::isfinite(mean) && mean >= 0; }))
            throw FileError(
                fmt::format("{}: '{}' has a value that is negative or not finite", importance.source, name));
    }
    return importance;
}

}  // namespace quern::llm

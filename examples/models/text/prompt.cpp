#include "models/text/prompt.hpp"

#include <fmt/core.h>
#include <utf8.h>

#include <algorithm>
#include <quern/error.hpp>

namespace quern::llm {

Prompt& Prompt::append(std::string_view part, bool is_markup) {
    if (!utf8::is_valid(part))
        throw ArgumentError(fmt::format("the text is not UTF-8 at byte {}", utf8::find_invalid(part)));
    if (part.empty()) return *this;
    if (is_markup != (run_ends_.size() % 2 == 1)) run_ends_.emplace_back();
    run_ends_.back() = text_.append(part).size();
    return *this;
}

Prompt Prompt::slice(std::size_t begin, std::size_t end) const {
    Prompt result;
    for (auto run_end = std::ranges::upper_bound(run_ends_, begin); begin < end; begin = *run_end++) {
        const bool is_markup = (run_end - run_ends_.begin()) % 2 == 0;
        result.append(std::string_view(text_).substr(begin, std::min(*run_end, end) - begin), is_markup);
    }
    return result;
}

Prompt Prompt::rewritten(const std::function<std::string(std::string_view)>& rewrite) const {
    Prompt result;
    for (std::size_t run = 0, begin = 0; run < run_ends_.size(); begin = run_ends_[run++])
        if (run_ends_[run] > begin)
            result.append(rewrite(std::string_view(text_).substr(begin, run_ends_[run] - begin)), run % 2 == 0);
    return result;
}

}  // namespace quern::llm

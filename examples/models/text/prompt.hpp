#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace quern::llm {

/// Text that is put together from markup, which may spell control tokens, and plain text, which never becomes one.
/// A part that is not UTF-8 is an ArgumentError.
class Prompt {
public:
    Prompt& markup(std::string_view part) { return append(part, true); }
    Prompt& plain(std::string_view part) { return append(part, false); }

    const std::string& text() const { return text_; }
    /// Where the runs of markup and of plain text end, in turn. The first run is markup, and may be empty.
    const std::vector<std::size_t>& run_ends() const { return run_ends_; }
    bool starts_with_markup() const { return run_ends_.front() > 0; }
    /// Whether it has both markup and plain text.
    bool is_mixed() const { return run_ends_.size() > (starts_with_markup() ? 1 : 2); }

    /// The bytes from `begin` to `end`.
    Prompt slice(std::size_t begin, std::size_t end) const;
    /// With each run that is not empty replaced by what `rewrite` makes of it.
    Prompt rewritten(const std::function<std::string(std::string_view)>& rewrite) const;

private:
    Prompt& append(std::string_view part, bool is_markup);

    std::string text_;
    std::vector<std::size_t> run_ends_{0};
};

}  // namespace quern::llm

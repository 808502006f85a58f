#include "llm/keyboard.hpp"

#include <algorithm>
#include <utility>

#include "models/text/unicode.hpp"

namespace quern::llm {
namespace {

using programs::RawTerminal;

/// Longer than the gaps in a paste, and too short to notice after Enter.
constexpr std::chrono::milliseconds longest_gap{100};
constexpr char escape_key = '\x1B';

/// Whether the meaning of the last bytes depends on what comes next.
bool awaits_more(std::string_view burst) {
    const std::size_t escape =
        burst.substr(burst.size() - std::min(burst.size(), RawTerminal::paste_end.size() - 1)).find(escape_key);
    return burst.ends_with('\r') || burst.ends_with('\n') || escape != std::string_view::npos;
}

}  // namespace

Keyboard::Keyboard() : listener_([this](const std::stop_token& stop) { listen(stop); }) {}

void Keyboard::listen(const std::stop_token& stop) {
    const auto pass_on = [this](std::string burst) {
        const std::scoped_lock lock(mutex_);
        bursts_.push_back(std::move(burst));
        arrival_.notify_one();
    };
    for (std::string burst; !stop.stop_requested();) {
        const std::optional<std::string> bytes = terminal_.read(longest_gap);
        if (bytes) burst += *bytes;
        if (!burst.empty() && (!bytes || bytes->empty() || !awaits_more(burst))) pass_on(std::exchange(burst, {}));
        if (!bytes) return pass_on({});
    }
}

bool Keyboard::await_burst() {
    std::unique_lock lock(mutex_);
    if (!arrival_.wait_for(lock, longest_gap, [this] { return !bursts_.empty(); })) return true;
    unread_ = burst_ = std::move(bursts_.front());
    bursts_.pop_front();
    return !burst_.empty();
}

std::optional<std::string> Keyboard::read_message(const std::function<bool()>& cancelled) {
    if (has_ended_) return std::nullopt;
    echo_ = "> ";
    for (bool was_cancelled = false, is_sent = false; !is_sent && !has_ended_;) {
        if (!unread_.empty()) {
            is_sent = take_key();
            continue;
        }
        RawTerminal::write(std::exchange(echo_, {}));
        has_ended_ = !await_burst();
        if (!std::exchange(was_cancelled, cancelled()) && was_cancelled) {
            message_.clear();
            is_pasting_ = false;
            echo_ = "^C\n> ";
        }
    }
    RawTerminal::write(echo_ + '\n');
    message_.erase(message_.find_last_not_of('\n') + 1);
    if (has_ended_ && message_.empty()) return std::nullopt;
    return std::exchange(message_, {});
}

bool Keyboard::take(std::string_view bytes) {
    if (!unread_.starts_with(bytes)) return false;
    unread_.remove_prefix(bytes.size());
    return true;
}

bool Keyboard::take_key() {
    if (take(is_pasting_ ? RawTerminal::paste_end : RawTerminal::paste_start)) {
        is_pasting_ = !is_pasting_;
        return false;
    }
    if (take("\r\n") || take("\r") || take("\n")) return end_line();

    const char key = unread_.front();
    unread_.remove_prefix(1);
    // Within brackets all is text.
    switch (is_pasting_ ? ' ' : key) {
        case RawTerminal::end_of_input:
            has_ended_ = message_.empty();
            return true;
        case escape_key:
            skip_escape_sequence();
            break;
        case '\b':
        case '\x7F':
            erase_from(message_.size() - last_character(message_).size());
            break;
        case '\x17':  // Ctrl-W
            erase_from(message_.find_last_of(" \t\n", message_.find_last_not_of(" \t\n")) + 1);
            break;
        case '\x15':  // Ctrl-U
            erase_from(0);
            break;
        default:
            message_ += key;
            if (static_cast<unsigned char>(key) >= ' ' || key == '\t') echo_ += key;
    }
    return false;
}

bool Keyboard::end_line() {
    const bool text_follows = !unread_.empty() && !unread_.starts_with(RawTerminal::end_of_input) &&
                              !unread_.starts_with(RawTerminal::paste_start);
    if (!is_pasting_ && !text_follows) {
        if (!message_.ends_with('\\')) return true;
        message_.pop_back();
    }
    message_ += '\n';
    echo_ += "\n. ";
    return false;
}

/// Keys such as the arrows send one.
void Keyboard::skip_escape_sequence() {
    if (!take("[") && !take("O")) return;
    const auto* last = std::ranges::find_if(unread_, [](char byte) { return byte < '0' || byte > '?'; });
    unread_.remove_prefix(std::min(unread_.size(), static_cast<std::size_t>(last - unread_.begin()) + 1));
}

void Keyboard::erase_from(std::size_t start) {
    const std::string erased = message_.substr(start);
    message_.erase(start);
    if (std::ranges::all_of(erased, [](char byte) { return byte >= ' ' && byte <= '~'; })) {
        for (std::size_t i = 0; i < erased.size(); ++i) echo_ += "\b \b";
        return;
    }
    // How many columns other characters took is not known, so the line is drawn again.
    const std::size_t line = message_.rfind('\n') + 1;
    echo_.append("\r\x1B[K").append(line == 0 ? "> " : ". ").append(message_, line);
}

}  // namespace quern::llm

#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "common/terminal.hpp"

namespace quern::llm {

/// The messages that are typed or pasted at a terminal. Enter sends one, but the end of a line within a paste does not.
/// Where the terminal does not bracket a paste, it is told by its pace: more follows the end of the line at once.
class Keyboard {
public:
    Keyboard();

    /// None at the end of the input. When `cancelled` becomes true, what has been typed so far is dropped.
    std::optional<std::string> read_message(const std::function<bool()>& cancelled);

private:
    /// It has a thread of its own, to see the pace of what comes while the model is busy.
    void listen(const std::stop_token& stop);
    /// Moves the next burst to `unread_`, if one comes soon. Returns false at the end of the input.
    bool await_burst();
    /// Acts on the first key of `unread_`, and returns whether that sends the message.
    bool take_key();
    bool take(std::string_view bytes);
    bool end_line();
    void skip_escape_sequence();
    void erase_from(std::size_t start);

    programs::RawTerminal terminal_;
    std::string burst_, message_, echo_;
    std::string_view unread_;
    bool is_pasting_ = false, has_ended_ = false;

    std::mutex mutex_;
    std::condition_variable arrival_;
    /// What came without a pause after the end of a line. An empty one is the end of the input.
    std::deque<std::string> bursts_;
    std::jthread listener_;
};

}  // namespace quern::llm

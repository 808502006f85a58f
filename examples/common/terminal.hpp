#pragma once

#include <chrono>
#include <optional>
#include <string>

namespace quern::programs {

/// While it lives, the terminal of standard input passes on each byte at once and echoes none, so that a line may have
/// any length, and it is asked to bracket what is pasted. Ctrl-C and Ctrl-Z still send their signals. Only one may
/// exist at a time.
class RawTerminal {
public:
    static constexpr char end_of_input = '\x04';
    static constexpr std::string_view paste_start = "\x1B[200~", paste_end = "\x1B[201~";

    /// Throws a FileError if the terminal refuses.
    RawTerminal();
    ~RawTerminal();
    RawTerminal(const RawTerminal&) = delete;
    RawTerminal& operator=(const RawTerminal&) = delete;

    /// What has arrived, which is empty if nothing does in time. None once the terminal is gone.
    std::optional<std::string> read(std::chrono::milliseconds patience);
    /// Shows text on the terminal, wherever the program's output goes.
    static void write(std::string_view text);
    /// Puts the terminal back as it was, if it was changed. Safe in a signal handler.
    static void restore();

private:
    /// The lines that were finished before the change.
    std::string earlier_;
};

}  // namespace quern::programs

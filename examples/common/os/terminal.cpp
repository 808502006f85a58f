#include "common/terminal.hpp"

#include <poll.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <quern/error.hpp>
#include <utility>

namespace quern::programs {
namespace {

// Signal handlers use these.
termios usual_mode;
std::atomic<bool> is_raw;
bool takes_escapes = false;
std::array<struct sigaction, NSIG> earlier_actions;

constexpr std::array handled_signals{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};

bool enter_raw_mode() {
    termios mode = usual_mode;
    mode.c_lflag &= ~(ICANON | ECHO | IEXTEN);
    mode.c_iflag &= ~(ICRNL | INLCR | IGNCR);
    mode.c_cc[VMIN] = 1;
    mode.c_cc[VTIME] = 0;
    is_raw = tcsetattr(STDIN_FILENO, TCSANOW, &mode) == 0;
    if (is_raw && takes_escapes) RawTerminal::write("\x1B[?2004h");
    return is_raw;
}

/// The shell gets the terminal back as it lent it.
void leave_for_signal(int number) {
    const int earlier_error = errno;
    RawTerminal::restore();
    if (number == SIGTSTP) {
        raise(SIGSTOP);
        enter_raw_mode();
    } else {
        sigaction(number, &earlier_actions[number], nullptr);
        raise(number);
    }
    errno = earlier_error;
}

/// As `RawTerminal::read`, and also none for Ctrl-D while the terminal still gathers lines.
std::optional<std::string> read_within(std::chrono::milliseconds patience) {
    pollfd input{.fd = STDIN_FILENO, .events = POLLIN, .revents = 0};
    if (poll(&input, 1, static_cast<int>(patience.count())) <= 0) return "";
    std::array<char, 4096> bytes{};
    const ssize_t count = read(STDIN_FILENO, bytes.data(), bytes.size());
    if (count > 0) return std::string(bytes.data(), count);
    return count < 0 && (errno == EINTR || errno == EAGAIN) ? std::optional<std::string>("") : std::nullopt;
}

}  // namespace

RawTerminal::RawTerminal() {
    const auto failure = [] { return FileError(std::string("cannot set up the terminal: ") + std::strerror(errno)); };
    if (tcgetattr(STDIN_FILENO, &usual_mode) != 0) throw failure();
    const char* kind = std::getenv("TERM");
    takes_escapes = kind == nullptr || std::string_view(kind) != "dumb";

    // The change would turn a Ctrl-D that is waiting into a zero byte.
    std::optional<std::string> line;
    while ((line = read_within({})) && !line->empty()) earlier_ += *line;
    if (!line) earlier_ += end_of_input;
    if (!enter_raw_mode()) throw failure();

    struct sigaction action{};
    action.sa_handler = leave_for_signal;
    action.sa_flags = SA_RESTART;
    for (const int number : handled_signals) {
        sigaction(number, nullptr, &earlier_actions[number]);
        if (earlier_actions[number].sa_handler != SIG_IGN) sigaction(number, &action, nullptr);
    }
}

RawTerminal::~RawTerminal() {
    restore();
    for (const int number : handled_signals) sigaction(number, &earlier_actions[number], nullptr);
}

std::optional<std::string> RawTerminal::read(std::chrono::milliseconds patience) {
    return earlier_.empty() ? read_within(patience) : std::exchange(earlier_, {});
}

void RawTerminal::write(std::string_view text) {
    // Standard input is usually open for writing too.
    const int terminal = isatty(STDERR_FILENO) != 0 ? STDERR_FILENO : STDIN_FILENO;
    for (ssize_t count = 0; !text.empty() && (count = ::write(terminal, text.data(), text.size())) > 0;)
        text.remove_prefix(count);
}

void RawTerminal::restore() {
    if (!is_raw.exchange(false)) return;
    if (takes_escapes) write("\x1B[?2004l");
    tcsetattr(STDIN_FILENO, TCSANOW, &usual_mode);
}

}  // namespace quern::programs

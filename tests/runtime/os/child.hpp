#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <functional>

namespace quern::test {

/// Runs `action` in a child process. Returns the signal that ended it, or else 0, or -1 if it threw. An alarm ends one
/// that hangs.
inline int in_a_child(const std::function<void()>& action) {
    const pid_t child = fork();
    if (child == 0) {
        alarm(20);
        try {
            action();
        } catch (...) {
            _exit(1);
        }
        _exit(0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    return WIFSIGNALED(status) ? WTERMSIG(status) : -WEXITSTATUS(status);
}

}  // namespace quern::test

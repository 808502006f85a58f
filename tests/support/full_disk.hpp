#pragma once

#include <sys/resource.h>

#include <csignal>

namespace quern::test {

/// While it lives, this process's writes fail beyond the first bytes of any file. That includes a driver's compiler,
/// and the test's report if that goes to a file, so keep both out of its scope.
class FullDisk {
public:
    explicit FullDisk(rlim_t room) : handler_before_(std::signal(SIGXFSZ, SIG_IGN)) {
        getrlimit(RLIMIT_FSIZE, &before_);
        const rlimit limit{room, before_.rlim_max};
        setrlimit(RLIMIT_FSIZE, &limit);
    }
    FullDisk(const FullDisk&) = delete;
    FullDisk& operator=(const FullDisk&) = delete;
    ~FullDisk() {
        setrlimit(RLIMIT_FSIZE, &before_);
        std::signal(SIGXFSZ, handler_before_);
    }

private:
    void (*handler_before_)(int);
    rlimit before_{};
};

}  // namespace quern::test

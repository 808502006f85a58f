#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "common/os.hpp"

namespace quern::programs {
namespace {

std::string name_of_descriptor(int descriptor) { return "/proc/self/fd/" + std::to_string(descriptor); }

std::atomic<const char*> unfinished_file;

void remove_unfinished_and_end(int number) {
    if (const char* path = unfinished_file.load()) unlink(path);
    std::signal(number, SIG_DFL);
    std::raise(number);
}

}  // namespace

std::vector<std::string> arguments_of(int argc, char** argv) { return {argv + (argc > 0 ? 1 : 0), argv + argc}; }
bool is_terminal(std::FILE* stream) { return isatty(fileno(stream)) != 0; }
std::FILE* open_file(const std::filesystem::path& path, const char* mode) { return std::fopen(path.c_str(), mode); }

void survive_failed_writes() {
    std::signal(SIGPIPE, SIG_IGN);
    std::signal(SIGXFSZ, SIG_IGN);
}

bool seek_to(std::FILE* file, std::int64_t offset) { return fseeko(file, offset, SEEK_SET) == 0; }
bool flush_to_disk(std::FILE* file) { return std::fflush(file) == 0 && fsync(fileno(file)) == 0; }
bool try_to_lock(std::FILE* file) { return flock(fileno(file), LOCK_EX | LOCK_NB) == 0; }
bool wait_for_lock(std::FILE* file) { return flock(fileno(file), LOCK_EX) == 0; }

std::FILE* open_nameless([[maybe_unused]] const std::filesystem::path& beside) {
#ifdef O_TMPFILE
    const int descriptor =
        open(std::filesystem::absolute(beside).parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    if (descriptor < 0) return nullptr;
    if (access(name_of_descriptor(descriptor).c_str(), F_OK) == 0) return fdopen(descriptor, "wb");
    close(descriptor);
#endif
    return nullptr;
}

bool give_name(std::FILE* nameless, const std::filesystem::path& path) {
    const std::string source = name_of_descriptor(fileno(nameless));
    return linkat(AT_FDCWD, source.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

std::int64_t thread_number() { return gettid(); }

void remove_on_signal(const std::filesystem::path* path) {
    unfinished_file = path == nullptr ? nullptr : path->c_str();
    if (path == nullptr) return;
    for (const int number : {SIGHUP, SIGINT, SIGTERM})
        if (struct sigaction old{}; sigaction(number, nullptr, &old) == 0 && old.sa_handler != SIG_IGN)
            std::signal(number, remove_unfinished_and_end);
}

void on_ctrl_c(void (*handler)(int)) {
    struct sigaction action{};
    action.sa_handler = handler;
    action.sa_flags = SA_RESTART;
    sigaction(SIGINT, &action, nullptr);
}

}  // namespace quern::programs

#pragma once

#include <sys/wait.h>

#include <vector>

#include "tests/support/scratch_folder.hpp"

namespace quern::test {

struct Outcome {
    /// The exit status, or -1 after a signal.
    int status;
    std::string out;
    std::string err;
};

/// Runs one of the built programs, with the hub switched off. The words of `launcher` go before its name.
inline Outcome run_program(const std::string& name, const std::vector<std::string>& arguments,
                           const std::string& input = "", const std::vector<std::string>& launcher = {}) {
    const auto quote = [](const std::string& word) {
        std::string quoted = " '";
        for (const char c : word) quoted += c == '\'' ? std::string(R"('\'')") : std::string(1, c);
        return quoted + "'";
    };
    const ScratchFolder streams;
    std::string command = "HF_HUB_OFFLINE=1 exec";
    for (const std::string& word : launcher) command += quote(word);
    command += quote(QUERN_BIN_DIR "/" + name);
    for (const std::string& argument : arguments) command += quote(argument);
    streams.write("in", input);
    command += " <" + quote(streams / "in");
    const int status = std::system((command + " >" + quote(streams / "out") + " 2>" + quote(streams / "err")).c_str());
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, streams.read("out"), streams.read("err")};
}

}  // namespace quern::test

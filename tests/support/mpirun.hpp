#pragma once

#include <iterator>
#include <sstream>

#include "tests/support/run_program.hpp"

namespace quern::test {

/// Starts ranks that talk over TCP on the loopback interface. A job that hangs is ended with status 124.
inline std::string mpirun_line(int ranks) {
    return "timeout 240 mpirun --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 --mca btl self,tcp "
           "--mca btl_tcp_if_include lo --mca oob_tcp_if_include lo -n " +
           std::to_string(ranks);
}

/// The same as a launcher for `run_program`.
inline std::vector<std::string> mpirun(int ranks) {
    std::istringstream line(mpirun_line(ranks));
    return {std::istream_iterator<std::string>(line), std::istream_iterator<std::string>()};
}

inline bool has_mpi() {
    const std::string message =
        run_program("quern-llm", {"logits", "-m", "missing.gguf", "--tokens", "1", "--out", "unused", "--mpi"}, "",
                    mpirun(1))
            .err;
    return message.find("built without MPI") == std::string::npos && !message.starts_with("timeout: ");
}

}  // namespace quern::test

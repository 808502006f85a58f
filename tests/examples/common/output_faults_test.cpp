// Files, and standard output, that cannot be written.
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "graph/src/compile/tuning_file.hpp"
#include "tests/support/device.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/full_disk.hpp"
#include "tests/support/run_program.hpp"

namespace quern::test {
namespace {

const std::string small_llama = QUERN_FIXTURES "/tiny-llama";

std::ptrdiff_t count_entries(const std::filesystem::path& folder) {
    return std::distance(std::filesystem::directory_iterator(folder), {});
}

/// A launcher that runs a line of the shell first.
std::vector<std::string> after_shell(const std::string& line) { return {"sh", "-c", line + R"( && exec "$0" "$@")"}; }

TEST_CASE("on a full disk, each of the library's files stays as it was", "[faults]") {
    const ScratchFolder folder;
    const Device tuned = Device::find(device().name(), {.cache_directory = folder.path()});
    const auto path = detail::tuning_path(tuned);
    const std::string name = path.lexically_relative(folder.path());
    folder.write(name, "before");
    const Tensor tensor(device(), f32, {100000});
    tensor.read<float>();
    Graph g;
    const Value y = silu(g.constant(std::vector<float>(100000)));

    const std::vector<std::function<void()>> writers{
        [&] { tensor.save_npy(path); },      [&] { save_checkpoint(path, {{"w", tensor}}); },
        [&] { save_graph(path, g, {y}); },   [&] { Profile{}.save_csv(path); },
        [&] { Profile{}.save_trace(path); }, [&] { detail::save_tuning(tuned, {{"tile", 8}}); }};
    for (const auto& write : writers) {
        CHECK_ERROR(FileError, "cannot write " + path.string() + ": File too large", const FullDisk disk(8); write());
        CHECK(folder.read(name) == "before");
        CHECK(count_entries(path.parent_path()) == 1);
    }
}

TEST_CASE("the library writes through a link or into a pipe, and replaces neither", "[faults]") {
    const ScratchFolder folder;
    const Tensor tensor(device(), f32, {1});
    folder.write("file", "before");
    std::filesystem::create_symlink("file", folder / "link");
    tensor.save_npy(folder / "link");
    CHECK(folder.read("file").starts_with("\x93NUMPY"));

    REQUIRE(mkfifo((folder / "pipe").c_str(), 0600) == 0);
    const int reader = open((folder / "pipe").c_str(), O_RDONLY | O_NONBLOCK);
    tensor.save_npy(folder / "pipe");
    std::array<char, 1024> bytes{};
    CHECK(read(reader, bytes.data(), bytes.size()) == std::ssize(folder.read("file")));
    close(reader);
}

TEST_CASE("a program that fills the disk exits with 1, and keeps the older file", "[faults][programs]") {
    const ScratchFolder folder;
    const std::string out = folder / "out";
    folder.write("out", "before");
    const std::vector<std::vector<std::string>> commands{{"quantize", small_llama + "/model.gguf", out, "f16"},
                                                         {"export", "-m", small_llama, "--out", out}};
    const auto& arguments = commands[GENERATE(0, 1)];
    const Outcome outcome = run_program("quern-llm", arguments, "", after_shell("ulimit -f 8"));
    CHECK(outcome.status == 1);
    CHECK_THAT(outcome.err, ContainsSubstring("cannot write " + out));
    CHECK(folder.read("out") == "before");
    CHECK(count_entries(folder.path()) == 1);
}

TEST_CASE("logits and profiles that find no room are an error", "[faults][programs]") {
    if (!std::filesystem::is_character_file("/dev/full")) SKIP("needs /dev/full");
    const ScratchFolder folder;
    const std::string full = folder / GENERATE("logits.npy", "profile.csv");
    std::filesystem::create_symlink("/dev/full", full);
    const Outcome outcome = run_program("quern-llm", {"logits", "-m", small_llama, "--tokens", "1", "--exact", "--out",
                                                      folder / "logits.npy", "--profile", folder / "profile"});
    CHECK(outcome.status == 1);
    CHECK_THAT(outcome.err, ContainsSubstring("cannot write " + full + ": No space left"));
}

TEST_CASE("a program whose output is closed or full exits with 1, and says so", "[faults][programs]") {
    const ScratchFolder folder;
    const std::string pipe = folder / "pipe";
    REQUIRE(mkfifo(pipe.c_str(), 0600) == 0);
    std::vector<std::string> redirections{fmt::format("exec 3<>'{0}' >'{0}' 3<&-", pipe)};
    if (std::filesystem::is_character_file("/dev/full")) redirections.emplace_back("exec >/dev/full");
    // Output that stays in a buffer until the end, that outgrows it, and that is flushed as it comes.
    const std::vector<std::vector<std::string>> commands{{"--help"}, {"devices"}, {"ops", "--markdown"}, {"check"}};
    for (const std::string& redirection : redirections)
        for (const auto& arguments : commands) {
            CAPTURE(redirection, arguments);
            const Outcome outcome = run_program("quern-info", arguments, "", after_shell(redirection));
            CHECK(outcome.status == 1);
            CHECK_THAT(outcome.err, ContainsSubstring("quern-info: cannot write to standard output"));
        }
}

}  // namespace
}  // namespace quern::test

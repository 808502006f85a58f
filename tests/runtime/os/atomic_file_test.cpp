// What replacing a file keeps, and what a killed writer leaves.
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <quern/atomic_file.hpp>

#include "runtime/src/os/draft.hpp"
#include "runtime/src/os/os.hpp"
#include "tests/runtime/os/child.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/scratch_folder.hpp"

namespace quern::test {
namespace {

namespace fs = std::filesystem;
using detail::Draft;
using detail::write_file;

constexpr unsigned another_user = 54321, another_group = 54322;

struct stat status_of(const fs::path& path) {
    struct stat status{};
    REQUIRE(stat(path.c_str(), &status) == 0);
    return status;
}

unsigned mode_of(const fs::path& path) { return status_of(path).st_mode & 07777; }

std::vector<fs::path> entries_of(const ScratchFolder& folder) { return {fs::directory_iterator(folder.path()), {}}; }

void become_another_user() {
    if (setgid(another_user) != 0 || setuid(another_user) != 0) _exit(2);
}

/// Linux's form of "user::rw-, user:USER:r--, group::---, mask::r--, other::---".
std::string acl_with_reader(std::uint32_t user) {
    const std::array<std::uint32_t, 11> words{2, 0x60001, ~0U, 0x40002, user, 0x4, ~0U, 0x40010, ~0U, 0x20, ~0U};
    return {reinterpret_cast<const char*>(words.data()), sizeof words};
}

std::string access_acl_of(const fs::path& path) {
    std::string acl(256, '\0');
    acl.resize(std::max<ssize_t>(getxattr(path.c_str(), "system.posix_acl_access", acl.data(), acl.size()), 0));
    return acl;
}

TEST_CASE("a file keeps its mode, and its draft is private", "[faults][files]") {
    const ScratchFolder folder;
    const unsigned mode = GENERATE(0600, 0640, 0666, 0755);
    folder.write("file", "before");
    chmod((folder / "file").c_str(), mode);
    const bool has_name = GENERATE(false, true);
    Draft draft(folder / "file", has_name ? nullptr : detail::open_nameless_draft(folder / "file"));
    std::fputs("after", draft.stream());
    CHECK(mode_of("/proc/self/fd/" + std::to_string(fileno(draft.stream()))) == 0600);
    draft.publish(Flush::to_system);
    CHECK(folder.read("file") == "after");
    CHECK(mode_of(folder / "file") == mode);
    CHECK(entries_of(folder).size() == 1);
}

TEST_CASE("a new file's mode is the umask's, and its name may be as long as any", "[faults][files]") {
    const ScratchFolder folder;
    const fs::path path = folder / std::string(255, 'n');
    const mode_t before = umask(027);
    write_file(path, "text");
    umask(before);
    CHECK(mode_of(path) == 0640);
}

TEST_CASE("a file keeps its owner and group, or else gives no group more than it had", "[faults][files]") {
    const ScratchFolder folder;
    const fs::path path = folder / "file";
    folder.write("file", "before");
    if (geteuid() != 0 || chown(path.c_str(), another_user, another_group) != 0) SKIP("needs root");
    chmod(path.c_str(), 0664);
    write_file(path, "by root");
    CHECK(status_of(path).st_uid == another_user);
    CHECK(status_of(path).st_gid == another_group);

    chmod(folder.path().c_str(), 0777);
    const auto write_as_owner = [&] {
        return in_a_child([&] { become_another_user(), write_file(path, "by its owner"); });
    };
    chmod(path.c_str(), 0444);
    CHECK(write_as_owner() == -1);
    CHECK(folder.read("file") == "by root");

    chmod(path.c_str(), 0640);
    CHECK(write_as_owner() == 0);
    CHECK(status_of(path).st_gid == another_user);
    CHECK(mode_of(path) == 0600);
}

TEST_CASE("a file keeps its ACL, and gains none from its folder", "[faults][files]") {
    const ScratchFolder folder;
    folder.write("shared", "before");
    folder.write("plain", "before");
    chmod((folder / "plain").c_str(), 0640);
    const std::string own = acl_with_reader(another_user), inherited = acl_with_reader(another_user + 1);
    if (setxattr((folder / "shared").c_str(), "system.posix_acl_access", own.data(), own.size(), 0) != 0)
        SKIP("needs a file system with ACLs");
    REQUIRE(setxattr(folder.path().c_str(), "system.posix_acl_default", inherited.data(), inherited.size(), 0) == 0);
    for (const char* name : {"shared", "plain", "new"}) write_file(folder / name, "after");
    CHECK(access_acl_of(folder / "shared") == own);
    CHECK(access_acl_of(folder / "plain").empty());
    CHECK(access_acl_of(folder / "new") == inherited);
}

TEST_CASE("links stay, even one that leads to no file yet", "[faults][files]") {
    const ScratchFolder folder;
    fs::create_directory(folder / "inner");
    fs::create_symlink("inner/second", folder / "first");
    fs::create_symlink("../file", folder / "inner/second");
    for (const char* text : {"new", "replaced"}) {
        write_file(folder / "first", text);
        CHECK(folder.read("file") == text);
        CHECK(fs::is_symlink(folder / "first"));
    }
    fs::create_symlink("loop", folder / "loop");
    CHECK_ERROR(FileError, "Too many levels", write_file(folder / "loop", "text"));
    CHECK_ERROR(FileError, "No such file", write_file(folder / "absent/", "text"));
    CHECK_ERROR(FileError, "cannot write", write_file("", "text"));
}

TEST_CASE("a redirected stream is written on from where it stands", "[faults][files]") {
    const ScratchFolder folder;
    folder.write("log", "before ");
    std::fflush(stdout);
    const char* name = GENERATE("/dev/stdout", "/dev/fd/1", "/proc/self/fd/1");
    CHECK(in_a_child([&] {
              dup2(open((folder / "log").c_str(), O_WRONLY | O_APPEND), STDOUT_FILENO);
              std::fputs("printed ", stdout);
              write_file(name, "written ");
              std::fputs("after", stdout);
              std::fflush(stdout);
          }) == 0);
    CHECK(folder.read("log") == "before printed written after");
}

TEST_CASE("a file that was committed, or has failed, takes no more", "[faults][files]") {
    const ScratchFolder folder;
    AtomicFile file(folder / "file");
    file.write("whole");
    CHECK_FALSE(fs::exists(folder / "file"));
    file.commit();
    CHECK_THROWS_AS(file.write("more"), FileError);
    CHECK_THROWS_AS(file.commit(), FileError);
    CHECK(folder.read("file") == "whole");
}

TEST_CASE("a killed writer leaves nothing", "[faults][files]") {
    const ScratchFolder folder;
    if (!detail::open_nameless_draft(folder / "file")) SKIP("needs a file system with O_TMPFILE");
    folder.write("file", "before");
    CHECK(in_a_child([&] {
              AtomicFile file(folder / "file");
              file.write(std::string(1 << 16, 'x'));
              raise(SIGKILL);
          }) == SIGKILL);
    CHECK(folder.read("file") == "before");
    CHECK(entries_of(folder).size() == 1);
}

TEST_CASE("where drafts need names, a killed writer's goes and a living writer's stays", "[faults][files]") {
    const ScratchFolder folder;
    const auto leave_draft = [&](bool handles_signal) {
        return in_a_child([&] {
            const Draft draft(folder / "killed", nullptr);
            if (handles_signal) AtomicFile::remove_drafts();
            raise(SIGKILL);
        });
    };
    CHECK(leave_draft(true) == SIGKILL);
    CHECK(entries_of(folder).empty());
    CHECK(leave_draft(false) == SIGKILL);
    REQUIRE(entries_of(folder).size() == 1);
    const fs::path abandoned = entries_of(folder).front();

    Draft living(folder / "living", nullptr);
    CHECK_FALSE(fs::exists(abandoned));
    write_file(folder / "other", "text");
    living.publish(Flush::to_system);
    CHECK(entries_of(folder).size() == 2);
}

TEST_CASE("another host's draft is given a day, and other files are never touched", "[faults][files]") {
    const ScratchFolder folder;
    const std::string young = ".quern-draft-00000000-0000000000000001", old = ".quern-draft-00000000-0000000000000002";
    for (const std::string& name : {young, old, std::string(".quern-draft-notes")}) {
        folder.write(name, "text");
        if (name != young)
            fs::last_write_time(folder / name, fs::file_time_type::clock::now() - std::chrono::hours(25));
    }
    write_file(folder / "file", "text");
    CHECK_FALSE(fs::exists(folder / old));
    CHECK(entries_of(folder).size() == 3);
}

}  // namespace
}  // namespace quern::test

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "quern/weight_file.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/device.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/scratch_folder.hpp"

namespace quern::test {
namespace {

template <class T>
Tensor tensor_holding(Type type, const Extents& shape, const std::vector<T>& values) {
    Tensor tensor(device(), type, shape);
    tensor.write(values);
    return tensor;
}

TEST_CASE("a checkpoint is a safetensors file that gives back its tensors and notes", "[training][checkpoint]") {
    const ScratchFolder folder;
    const std::vector<float> halves{1, -2, 0.5};
    const std::vector<std::int64_t> count{std::int64_t{1} << 40};
    const Notes notes{{"epoch", "3"}, {"\"é\"", "a\nb"}};
    save_checkpoint(folder / "saved",
                    {{"a", tensor_holding(f16, {3, 1}, halves)},
                     {"b", tensor_holding(i64, {}, count)},
                     {"empty", Tensor(device(), f32, {0, 2})}},
                    notes);
    const WeightFile file = WeightFile::open(folder / "saved");
    CHECK(file.format() == "safetensors");
    CHECK(file["empty"].shape() == Extents{0, 2});

    const Tensor a(device(), f16, {3, 1}), b(device(), i64, {});
    CHECK_ERROR(FileError, "is i64[], but i32[] is needed",
                load_checkpoint(folder / "saved", {{"a", a}, {"b", Tensor(device(), i32, {})}}));
    CHECK_ERROR(FileError, "other", load_checkpoint(folder / "saved", {{"a", a}, {"other", b}}));
    CHECK(a.read<float>() == std::vector<float>(3));

    CHECK(load_checkpoint(folder / "saved", {{"a", a}, {"b", b}}) == notes);
    CHECK(a.read<float>() == halves);
    CHECK(b.read<std::int64_t>() == count);
}

TEST_CASE("a checkpoint has a version, and a later one changes no tensor", "[training][checkpoint]") {
    const ScratchFolder folder;
    save_checkpoint(folder / "saved", {{"w", tensor_holding(f32, {1}, std::vector<float>{7})}});
    const std::string file = folder.read("saved"), version = R"("quern.checkpoint_version":"1")";
    const Tensor w(device(), f32, {1});
    folder.write("saved", std::string(file).replace(file.find(version) + version.size() - 2, 1, "2"));
    CHECK_ERROR(FileError, "a checkpoint of version '2', and this Quern reads up to version 1",
                load_checkpoint(folder / "saved", {{"w", w}}));
    CHECK(w.read<float>()[0] == 0);

    // Another program's safetensors file has neither a version nor a checksum.
    const std::size_t keys = file.find(version), length = file.find('}') - keys;
    folder.write("saved", std::string(file).replace(keys, length, length, ' '));
    load_checkpoint(folder / "saved", {{"w", w}});
    CHECK(w.read<float>()[0] == 7);
    CHECK_ERROR(ArgumentError, "cannot start with 'quern.'", save_checkpoint(folder / "saved", {}, {{"quern.a", ""}}));
}

TEST_CASE("a damaged checkpoint is refused, and changes no tensor", "[training][checkpoint]") {
    const ScratchFolder folder;
    // The wider type lies first in the file, so its order is not that of the names.
    save_checkpoint(folder / "saved",
                    {{"a", tensor_holding(f16, {2}, std::vector<float>{1, 2})},
                     {"b", tensor_holding(i32, {1}, std::vector<std::int32_t>{3})}},
                    {{"epoch", "4"}});
    const std::string whole = folder.read("saved");
    // From Python's zlib.
    CHECK_THAT(whole, ContainsSubstring(R"("quern.checksum":"aa4c4c12")"));

    const Tensor a(device(), f16, {2});
    for (const std::size_t place : {whole.size() - 1, whole.size() - 8, whole.find(R"("4")") + 1}) {
        std::string damaged = whole;
        damaged[place] ^= 1;
        folder.write("saved", damaged);
        CHECK_ERROR(FileError, "it is damaged", load_checkpoint(folder / "saved", {{"a", a}}));
        CHECK_ERROR(FileError, "it is damaged", WeightFile::open(folder / "saved"));
    }
    CHECK(a.read<float>() == std::vector<float>(2));
}

TEST_CASE("a save that fails or is killed leaves the last checkpoint whole", "[training][checkpoint]") {
    const ScratchFolder folder;
    const Tensor w = tensor_holding(f32, {2}, std::vector<float>{1, 2});
    save_checkpoint(folder / "saved", {{"w", w}});
    const std::string whole = folder.read("saved");

    CHECK_ERROR(ArgumentError, "safetensors cannot hold",
                save_checkpoint(folder / "saved", {{"q", Tensor(device(), q4_0, {32})}}));
    CHECK_ERROR(ArgumentError, "that name is taken", save_checkpoint(folder / "saved", {{"__metadata__", w}}));
    CHECK_ERROR(ArgumentError, "must be UTF-8", save_checkpoint(folder / "saved", {{"\xff", w}}));
    CHECK_ERROR(FileError, "cannot write", save_checkpoint(folder / "missing/saved", {{"w", w}}));

    // The system kills the child at its first write past the limit. It cannot use the device, so it saves only notes.
    const pid_t child = fork();
    REQUIRE(child >= 0);
    if (child == 0) {
        const rlimit no_core{0, 0}, one_page{4096, 4096};
        setrlimit(RLIMIT_CORE, &no_core), setrlimit(RLIMIT_FSIZE, &one_page);
        std::signal(SIGXFSZ, SIG_DFL);
        save_checkpoint(folder / "saved", {}, {{"long", std::string(20000, 'x')}});
        _exit(0);
    }
    int status = 0;
    waitpid(child, &status, 0);
    CHECK((WIFSIGNALED(status) && WTERMSIG(status) == SIGXFSZ));
    CHECK(folder.read("saved") == whole);
}

}  // namespace
}  // namespace quern::test

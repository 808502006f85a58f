// quern-train and the short examples.
#include <algorithm>
#include <map>
#include <quern/weight_file.hpp>
#include <random>

#include "tests/support/catch.hpp"
#include "tests/support/run_program.hpp"

namespace quern::test {
namespace {

std::string idx_file(const std::vector<std::uint32_t>& sizes, const std::string& values) {
    std::string file{0, 0, 8, static_cast<char>(sizes.size())};
    for (const std::uint32_t size : sizes)
        for (const int shift : {24, 16, 8, 0}) file += static_cast<char>(size >> shift);
    return file + values;
}

/// Noisy 12x12 images, in which the class is the number of the bright row.
struct StripeData : ScratchFolder {
    StripeData() {
        std::minstd_rand random;
        for (const auto& [part, count] : {std::pair<std::string, std::uint32_t>{"train", 650}, {"t10k", 70}}) {
            std::string pixels, labels;
            for (std::uint32_t image = 0; image < count; ++image) {
                labels += static_cast<char>(random() % 10);
                for (int i = 0; i < 144; ++i)
                    pixels += static_cast<char>(random() % 64 + (i / 12 == labels.back() ? 190 : 0));
            }
            write(part + "-images-idx3-ubyte", idx_file({count, 12, 12}, pixels));
            write(part + "-labels-idx1-ubyte", idx_file({count}, labels));
        }
    }

    void zip(const std::string& name) const { REQUIRE(std::system(("gzip " + (*this / name).string()).c_str()) == 0); }

    Outcome train(std::vector<std::string> arguments = {}) const {
        arguments.insert(arguments.end(), {"--data", path()});
        return run_program("quern-train", arguments);
    }
};

/// The number after the last `label` in the text.
double number_after(const std::string& text, const std::string& label) {
    REQUIRE_THAT(text, ContainsSubstring(label));
    return std::stod(text.substr(text.rfind(label) + label.size()));
}

/// What `--checkpoint` of version 1.0 wrote for 12x12 images, and every later one must resume from.
void check_saved_net(const std::string& path) {
    const std::map<std::string, Extents> layers{
        {"conv1", {16, 1, 3, 3}}, {"conv2", {32, 16, 3, 3}}, {"hidden", {128, 288}}, {"output", {10, 128}}};
    std::map<std::string, Extents> expected{{"optimizer.batches", {}}}, found;
    for (const auto& [layer, shape] : layers)
        for (const std::string& name : {layer, "optimizer.mean." + layer, "optimizer.square." + layer}) {
            expected[name + ".weight"] = shape;
            expected[name + ".bias"] = {shape[0]};
        }
    const WeightFile file = WeightFile::open(path);
    for (const Weight& weight : file.weights()) found[weight.name()] = weight.shape();
    CHECK(found == expected);
    for (const auto& [note, value] : {std::pair{"batch", "64"}, {"seed", "1"}, {"image count", "650"}})
        CHECK(file.metadata().get<std::string>(note) == value);
}

TEST_CASE("quern-train learns from plain and gzipped files, and resumes", "[training][programs]") {
    const StripeData data;
    data.zip("train-images-idx3-ubyte");
    const std::string saved = data / "saved";
    const Outcome first = data.train({"--epochs", "4", "--checkpoint", saved});
    INFO(first.err);
    CHECK(first.out == "test accuracy: 100.00%\n");
    CHECK_THAT(first.err, ContainsSubstring("epoch 4 of 4"));
    check_saved_net(saved);

    const Outcome second = data.train({"--epochs", "5", "--checkpoint", saved});
    CHECK(second.out == first.out);
    CHECK_THAT(second.err, ContainsSubstring("after epoch 4\n") && !ContainsSubstring("epoch 4 of"));

    const std::string whole = data.read("saved");
    CHECK_THAT(data.train({"--seed", "2", "--checkpoint", saved}).err, ContainsSubstring("its seed is 1, but"));
    const Outcome diverged = data.train({"--epochs", "9", "--rate", "1e30", "--checkpoint", saved});
    CHECK(diverged.status == 1);
    CHECK_THAT(diverged.err, ContainsSubstring("is not finite in batch"));
    CHECK(data.read("saved") == whole);
}

TEST_CASE("quern-train names what is wrong with its data", "[training][programs]") {
    const StripeData data;
    const auto refuses = [&](const std::string& name, const std::string& contents, const std::string& message) {
        const std::string good = data.read(name);
        data.write(name, contents);
        const Outcome outcome = data.train();
        CHECK(outcome.status == 1);
        CHECK_THAT(outcome.err, ContainsSubstring(message));
        data.write(name, good);
    };
    const std::string images = "t10k-images-idx3-ubyte", labels = "t10k-labels-idx1-ubyte", good = data.read(images);
    refuses(images, "", "it is not an IDX file");
    refuses(images, data.read(labels), "it has 1 axes, not 3");
    refuses(images, std::string{0, 0, 13, 3}, "the type 0x0d");
    refuses(images, good.substr(0, 9), "its sizes take 12 bytes, but 5 remain");
    refuses(images, good.substr(0, 116), "its values take 10080 bytes, but 100 remain");
    refuses(images, good + '!', "it goes on after its 10080 values");
    refuses(images, idx_file({0, 12, 12}, ""), "its axis 0 is empty");
    refuses(images, idx_file({~0U, ~0U, ~0U}, ""), "more than 2147483647 values");
    refuses(images, idx_file({1 << 23, 12, 12}, ""), "but 0 remain");
    refuses(images, idx_file({70, 8, 18}, good.substr(16)), "the test images are 8x18");
    refuses(labels, idx_file({2}, "\1\2"), "has 70 images, but");
    refuses(labels, idx_file({70}, std::string(69, 0) + '\12'), "label 69 is 10, but the classes are 0 to 9");

    data.write(images, idx_file({1 << 23, 12, 12}, ""));
    data.zip(images);
    CHECK_THAT(data.train().err, ContainsSubstring("its values take 1207959552 bytes, which"));
    std::filesystem::remove(data / (images + ".gz"));

    data.write(images, good);
    data.zip(images);
    std::string zipped = data.read(images + ".gz");
    refuses(images + ".gz", zipped.substr(0, zipped.size() / 2), "cut off or corrupt");
    // This is a byte of the checksum.
    zipped[zipped.size() - 6] ^= 1;
    refuses(images + ".gz", zipped, "cut off or corrupt");

    CHECK_THAT(run_program("quern-train", {"--data", data / "none"}).err,
               ContainsSubstring("has neither train-images"));
    for (const char* usage : {"--epochs=0", "--rate=nan", "--batch=651"}) CHECK(data.train({usage}).status == 2);
}

TEST_CASE("the examples of training reach their goals", "[.][slow][training][programs]") {
    CHECK(number_after(run_program("quern-training-loop", {}).out, "step 1000: loss ") < 0.005);
    CHECK_THAT(run_program("quern-fit-curve", {}).out,
               ContainsSubstring("converged") && ContainsSubstring("frequency: 2.0 0.5 3.0\n"));
    const std::string lora = run_program("quern-lora", {}).out;
    const double first_error = number_after(lora, "after 0 steps: ");
    CHECK(number_after(lora, "after 200 steps: ") < first_error / 100);
    CHECK(number_after(lora, "bytes: ") < first_error / 20);
}

}  // namespace
}  // namespace quern::test

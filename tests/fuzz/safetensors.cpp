// A safetensors file, or the JSON header of one with 64 bytes of data. What is read must come back from the writer.
#include "runtime/src/files/writers.hpp"
#include "tests/fuzz/fuzzer.hpp"
#include "tests/support/file_bytes.hpp"

void quern::fuzz::try_input(std::string_view input) {
    const std::string given(input);
    const WeightFile file = read_weights(input.starts_with('{') ? test::counted(given) + std::string(64, 'd') : given);
    if (file.format() != "safetensors") return;

    std::string written;
    detail::encode_safetensors(file.weights(), {}, [&](detail::Bytes piece) { written += detail::as_text(piece); });
    try {
        const WeightFile copy = read_weights(written);
        for (const Weight& weight : file.weights()) {
            const Weight other = copy[weight.name()];
            demand(other.type() == weight.type() && other.shape() == weight.shape() && other.bytes() == weight.bytes(),
                   "a written weight reads as it was");
        }
    } catch (const FileError& error) {
        demand(false, error.what());
    }
}

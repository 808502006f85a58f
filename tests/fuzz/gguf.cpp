// A GGUF file, and the model that its settings describe.
#include "models/architectures/model.hpp"
#include "tests/fuzz/fuzzer.hpp"

void quern::fuzz::try_input(std::string_view input) {
    attempt([&] { read_weights(input); });
    // Zeros stand in for a tiny model's weights, so that an input can be all header.
    constexpr std::size_t data_bytes = 1 << 17;
    const std::string padded = std::string(input) + std::string(data_bytes, '\0');
    llm::load_model(llm::Checkpoint(WeightFile::borrow(std::as_bytes(std::span(padded)))));
}

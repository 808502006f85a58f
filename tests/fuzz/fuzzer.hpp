// What the fuzz targets share. Each may refuse its input with a FileError; any other exception is a finding.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string_view>

#include "quern/error.hpp"
#include "quern/weight_file.hpp"

namespace quern::fuzz {

/// Each target defines this.
void try_input(std::string_view input);

inline void demand(bool holds, const char* promise) {
    if (!holds) throw std::logic_error(promise);
}

/// Runs a step whose refusal need not end the input's turn.
template <class Refusal = FileError, class Step>
void attempt(const Step& step) {
    try {
        step();
    } catch (const Refusal& refusal) {
        demand(*refusal.what() != '\0', "a refusal gives its cause");
    }
}

/// Reads every weight, from an allocation of exactly the file's size, so that a read past its end is seen.
inline WeightFile read_weights(std::string_view contents) {
    const auto bytes = std::as_bytes(std::span(contents));
    const WeightFile file = WeightFile::from_memory({bytes.begin(), bytes.end()});
    std::size_t total = 0;
    for (const Weight& weight : file.weights()) total += weight.bytes().size();
    demand(total < contents.size(), "the weights take less than their file");
    attempt([&] { file["missing"]; });
    return file;
}

}  // namespace quern::fuzz

// NOLINTNEXTLINE(misc-definitions-in-headers): libFuzzer's entry, in the one source of each target
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    quern::fuzz::attempt([&] { quern::fuzz::try_input({reinterpret_cast<const char*>(data), size}); });
    return 0;
}

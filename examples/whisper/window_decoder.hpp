#pragma once

#include <optional>

#include "whisper/grammar.hpp"
#include "whisper/spectrogram.hpp"

namespace quern::whisper {

/// Runs the model on one window of a recording at a time.
class WindowDecoder {
public:
    WindowDecoder(Listener& model, const Grammar& grammar, const Spectrogram& spectrogram)
        : model_(model), grammar_(grammar), spectrogram_(spectrogram) {}

    /// What the model thinks of a window before it writes anything.
    struct Impression {
        bool suggests_speech = false;
        /// The probability of each, by its code.
        std::map<std::string, double> languages{};
    };
    const Impression& hear(Stretch window);

    struct Draft {
        std::vector<Token> tokens{};
        /// If not, the model's context was full first.
        bool is_finished = false;
    };
    enum class Repeats : std::uint8_t { allowed, banned };
    /// The likeliest tokens after `opening`, one by one. None if the model hears no speech.
    std::optional<Draft> decode(Stretch window, std::span<const Token> opening, Repeats repeats);

private:
    std::vector<float> feed(Token token, std::int32_t place);

    Listener& model_;
    const Grammar& grammar_;
    const Spectrogram& spectrogram_;
    Stretch heard_;
    Impression impression_;
};

}  // namespace quern::whisper

#pragma once

#include <quern/plan.hpp>

#include "whisper/listener.hpp"
#include "whisper/model.hpp"

namespace quern::whisper {

/// A model on its devices. The encoder's plan, which is split over them all, leaves its results in tensors on the last.
/// The decoder's plan reads them there.
class Session : public Listener {
public:
    Session(const Model& model, const std::vector<Device>& devices, const CompileOptions& options);

    void listen(std::span<const float> levels, float peak) override;
    std::vector<float> feed(Token token, std::int32_t place) override;
    std::int64_t window() const override { return window_; }
    std::int64_t context() const override { return context_; }

    Plan& encoder() { return encoding_.plan; }
    Plan& decoder() { return decoding_.plan; }

private:
    struct Encoding {
        Value levels, peak;
        /// The keys and then the values of each layer of the decoder, as [heads, positions, width].
        std::vector<Tensor> sound;
        Plan plan;
    };
    struct Decoding {
        Size past;
        Value token, place, logits;
        Plan plan;
    };
    static Encoding plan_encoder(const Model& model, const std::vector<Device>& devices, const CompileOptions& options);
    static Decoding plan_decoder(const Model& model, const std::vector<Tensor>& sound, const CompileOptions& options);

    Encoding encoding_;
    Decoding decoding_;
    std::int64_t window_, context_;
};

}  // namespace quern::whisper

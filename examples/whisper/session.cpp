#include "whisper/session.hpp"

namespace quern::whisper {

Session::Session(const Model& model, const std::vector<Device>& devices, const CompileOptions& options)
    : encoding_(plan_encoder(model, devices, options)),
      decoding_(plan_decoder(model, encoding_.sound, options)),
      window_(model.window()),
      context_(model.context()) {}

Session::Encoding Session::plan_encoder(const Model& model, const std::vector<Device>& devices,
                                        const CompileOptions& options) {
    const Type memory_type = options.precision == Precision::exact ? f32 : f16;
    Graph graph;
    const Size frames = graph.symbol("frames", {.max = model.window()});
    const Value levels = graph.input("levels", f32, {frames, model.bands()}), peak = graph.input("peak", f32, {1});
    // Whisper hears the top 80 dB.
    const Value features = (maximum(transpose(levels), peak - 8) + 4) / 4;
    const Value encoded = model.encoder(pad(features, {{0, model.window() - frames}}), memory_type);

    std::vector<Value> outputs;
    for (const Decoder::Layer& layer : model.decoder.layers) {
        const auto [keys, values] = layer.cross_attention.remember(encoded);
        // Every token reads all of these, which is quickest if each head lies in one piece.
        for (const Value& rows : {keys, values}) outputs.push_back(cast(transpose(rows, 0, 1), memory_type));
    }
    Encoding encoding{levels, peak, {}, compile(graph, outputs, devices, options)};
    for (const Value& output : outputs) {
        const Extents shape{output.size(0).value(), output.size(1).value(), output.size(2).value()};
        encoding.plan.bind(output, encoding.sound.emplace_back(devices.back(), memory_type, shape));
    }
    return encoding;
}

Session::Decoding Session::plan_decoder(const Model& model, const std::vector<Tensor>& sound,
                                        const CompileOptions& options) {
    Graph graph;
    const Size past = graph.symbol("past", {.min = 0, .max = model.context() - 1});
    const Value token = graph.input("token", i32, {1}), place = graph.input("place", i32, {1});
    std::vector<Memory> memories;
    for (std::size_t i = 0; i < sound.size(); i += 2)
        memories.push_back({transpose(graph.state(sound[i]), 0, 1), transpose(graph.state(sound[i + 1]), 0, 1)});
    const Tensor& like = sound.front();
    const Value logits = model.decoder(token, place, memories, [&](const Value& rows) {
        const Tensor cache(like.device(), like.type(), {model.context(), like.shape()[0], like.shape()[2]});
        return slice(set_rows(graph.state(cache), place, rows), 0, 0, past + 1);
    });
    return {past, token, place, logits, compile(graph, {logits}, like.device(), options)};
}

void Session::listen(std::span<const float> levels, float peak) {
    encoding_.plan.set(encoding_.levels, levels);
    encoding_.plan.set(encoding_.peak, std::span(&peak, 1));
    encoding_.plan.run();
}

std::vector<float> Session::feed(Token token, std::int32_t place) {
    Plan& plan = decoding_.plan;
    plan.set(decoding_.past, place);
    plan.set(decoding_.token, std::span(&token, 1));
    plan.set(decoding_.place, std::span(&place, 1));
    plan.run();
    return plan.read<float>(decoding_.logits);
}

}  // namespace quern::whisper

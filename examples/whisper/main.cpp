#include <fmt/core.h>

#include <array>
#include <chrono>

#include "common/atomic_file.hpp"
#include "common/compute_options.hpp"
#include "common/progress_line.hpp"
#include "common/standard_output.hpp"
#include "llm/hub/hub.hpp"
#include "whisper/output.hpp"

namespace quern::whisper {
namespace {

struct Options {
    std::string model, audio, quant, format = "text", output;
    Task task;
    bool explain = false;
    programs::ComputeOptions compute;
};

/// The records of several plans, with their runs numbered on from one plan to the next.
Profile stop_profiling(std::span<Plan* const> plans) {
    Profile all = plans.front()->stop_profiling();
    for (Plan* plan : plans.subspan(1)) {
        const auto first_run = all.records.empty() ? 0 : all.records.back().run + 1;
        for (ProfileRecord& record : plan->stop_profiling().records) {
            record.run += first_run;
            all.records.push_back(std::move(record));
        }
    }
    return all;
}

void write_transcript(Transcriber& transcriber, Format format, const llm::Tokenizer& tokenizer,
                      std::optional<programs::AtomicFile>& file) {
    Writer writer(format, tokenizer, [&](std::string_view text) {
        if (file) return file->write(text);
        fmt::print("{}", text);
        programs::flush_standard_output();
    });
    programs::ProgressLine progress;
    while (!transcriber.is_done()) {
        if (file) progress.update("transcribing", transcriber.position(), transcriber.length());
        for (const Segment& segment : transcriber.next_segments()) writer.add(segment);
    }
    writer.finish(transcriber.language());
    if (file) file->commit();
}

void transcribe(Options options) {
    const Format format = parse_format(options.format);
    options.task.timestamps = format != Format::text;
    std::optional<Type> type = programs::parse_weight_type(options.quant);
    if (!type && !options.compute.exact) type = f16;
    // What the user most likely got wrong is opened before anything slow.
    Audio audio(options.audio);
    if (std::error_code missing; std::filesystem::equivalent(options.audio, options.output, missing))
        throw programs::UsageError("the transcript would replace the recording; give it another name");
    std::optional<programs::AtomicFile> file;
    if (!options.output.empty()) file.emplace(options.output);

    const std::filesystem::path folder = llm::locate_model(options.model, {});
    const Model model = Model::open(folder, type);
    const Grammar grammar = Grammar::open(folder, model.vocabulary());
    options.task.check(grammar);
    const llm::Tokenizer tokenizer = llm::Tokenizer::open(folder);
    const std::vector<Device> devices = options.compute.devices();
    FrontEnd front_end(model.bands(), model.window(), devices.front(), options.compute.compile_options());
    Session session(model, devices, options.compute.compile_options());
    const std::array plans{&front_end.plan(), &session.encoder(), &session.decoder()};
    for (Plan* plan : plans) {
        if (options.explain) fmt::print(stderr, "{}", plan->explain());
        if (options.compute.profiling()) plan->start_profiling();
    }

    const auto started = std::chrono::steady_clock::now();
    const Spectrogram spectrogram = front_end.analyse(audio);
    Transcriber transcriber(session, grammar, spectrogram, options.task);
    write_transcript(transcriber, format, tokenizer, file);
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - started;
    fmt::print(stderr, "{:.1f} s of sound in {:.3f} s on {}; language: {}\n",
               static_cast<double>(spectrogram.samples) / sample_rate, taken.count(), programs::names_of(devices),
               transcriber.language().empty() ? "none" : transcriber.language());
    if (options.compute.profiling()) options.compute.save_profile(stop_profiling(plans));
}

void declare(programs::Command& program) {
    const auto options = std::make_shared<Options>();
    program.option("AUDIO", options->audio, "A WAV, FLAC, Ogg or MP3 file, or - for WAV on standard input").required();
    program.option("-m,--model", options->model, "A Hugging Face folder or name, such as openai/whisper-tiny")
        .required();
    program.option("-l,--language", options->task.language,
                   "The spoken language's code, such as de; default: detect it");
    program.flag("--translate", options->task.translate, "Write English, whatever is spoken");
    program.option("--format", options->format, "text, srt or json; the last two have timestamps");
    program.option("-o,--out", options->output, "Write to this file, and show progress");
    program.option("--quant", options->quant, "Convert the matrices as they load, such as to q8_0; default: f16");
    program.flag("--explain", options->explain, "Print the plans to standard error");
    options->compute.declare(program);
    program.on_run([options] { transcribe(*options); });
}

}  // namespace
}  // namespace quern::whisper

int main(int argc, char** argv) {
    return quern::programs::run_program("quern-whisper", "Turns speech into text with Whisper, on OpenCL", argc, argv,
                                        quern::whisper::declare);
}

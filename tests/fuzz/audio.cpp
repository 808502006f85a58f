// What finds a recording's true ends before FFmpeg sees it: the readers of tags, chunks, pages and boxes.
#include "tests/fuzz/fuzzer.hpp"
#include "tests/support/scratch_folder.hpp"
#include "whisper/audio/part.hpp"
#include "whisper/audio/tags.hpp"

void quern::fuzz::try_input(std::string_view input) {
    static const test::ScratchFolder folder;
    folder.write("sound", std::string(input));
    whisper::FileBytes file(folder / "sound");
    const std::int64_t begin = whisper::skip_tags(file, 0);
    if (begin >= file.size()) return;
    for (const char* demuxer : {"wav", "ogg", "flac", "mov,mp4"}) {
        attempt([&] {
            const whisper::Part part = whisper::Part::find(file, begin, demuxer);
            demand(begin <= part.end && part.end <= part.next && part.next <= file.size(), "a part lies in its file");
            demand(part.next > begin, "the next part starts later");
            demand(std::ssize(part.read(file, 0, file.size())) == part.size(), "all of a part can be read");
        });
    }
}

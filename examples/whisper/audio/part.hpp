#pragma once

#include <map>

#include "whisper/audio/file_bytes.hpp"

namespace quern::whisper {

/// The bytes of one recording. Most files hold one, but people join files with `cat`, and Ogg has chains.
struct Part {
    std::int64_t begin = 0, end = 0;
    /// Where another may follow.
    std::int64_t next = 0;
    /// What FFmpeg is shown in place of a header's wrong lengths, by offset in the file.
    std::map<std::int64_t, std::string> corrections{};
    /// Whether its header promises more than there is.
    bool seems_cut = false;

    /// The recording at `begin`, which FFmpeg's demuxer of that name reads. Throws a FileError if its pages are broken.
    static Part find(FileBytes& file, std::int64_t begin, std::string_view demuxer);

    std::int64_t size() const { return end - begin; }
    /// Leaves what follows `offset` to the next part.
    void stop_at(std::int64_t offset) {
        if (offset < end) next = end = offset;
    }
    /// With the corrections. The offset counts from `begin`.
    std::string read(FileBytes& file, std::int64_t offset, std::int64_t count) const;
};

/// If `part` starts as WAV, RF64, Wave64, AIFF or CAF, gives it its true end and corrects its lengths.
void fit_to_chunks(FileBytes& file, Part& part);

}  // namespace quern::whisper

// WAV and its kin keep their sound in one chunk, whose length a recorder can only fill in last. FFmpeg either believes
// that length or takes whatever follows for sound, so the true one is found here.
#pragma once

#include "whisper/audio/part.hpp"

namespace quern::whisper {

/// If `part` starts as WAV, RF64, Wave64, AIFF or CAF, gives it its true end and corrects its lengths.
void fit_to_chunks(FileBytes& file, Part& part);

}  // namespace quern::whisper

// Tags that programs put before, between and after files of any format. They hold titles and pictures, and no sound.
#pragma once

#include "whisper/audio/file_bytes.hpp"

namespace quern::whisper {

/// Enough for `tag_length`.
constexpr std::int64_t tag_header_bytes = 32;

/// The length of the ID3 or APE tag that `bytes` start with, or 0.
std::int64_t tag_length(std::string_view bytes);
/// The first place from `offset` on where no tag starts.
std::int64_t skip_tags(FileBytes& file, std::int64_t offset);
/// Where the ID3v1, APE and Lyrics3 tags at the file's end begin, but not before `earliest`.
std::int64_t start_of_last_tags(FileBytes& file, std::int64_t earliest);

}  // namespace quern::whisper

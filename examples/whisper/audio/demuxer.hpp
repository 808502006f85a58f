#pragma once

#include <cstdarg>
#include <exception>

#include "whisper/audio/ffmpeg.hpp"
#include "whisper/audio/part.hpp"

namespace quern::whisper {

/// The packets of one recording's sound track. FFmpeg gets its bytes and never its name, and can open nothing itself.
/// A container that is damaged or cut short is a FileError.
class Demuxer {
public:
    Demuxer(FileBytes& file, std::int64_t begin);
    Demuxer(const Demuxer&) = delete;
    Demuxer& operator=(const Demuxer&) = delete;

    /// Returns false at the recording's end.
    bool read(AVPacket& packet);

    const AVFormatContext& format() const { return *format_; }
    const AVStream& track() const { return *track_; }
    /// The bytes before the last packet's sound that were neither sound nor tags.
    std::int64_t skipped_bytes() const { return skipped_bytes_; }
    /// Final once `read` has returned false.
    const Part& part() const { return part_; }
    /// Whether the last packet of MP3 or AAC with no container was only the start of a frame.
    bool ends_within_frame() const;

private:
    static int read_bytes(void* demuxer, std::uint8_t* bytes, int count);
    static std::int64_t seek(void* demuxer, std::int64_t offset, int whence);
    static void note_complaint(void* source, int level, const char* pattern, std::va_list arguments);

    void open(const AVInputFormat* kind);
    void choose_track();
    /// The cause of a call's failure. If that was the file's own, it is thrown.
    std::string cause_of(int error) const;
    bool stops_at_tag();
    void check_index() const;

    FileBytes& file_;
    Part part_;
    std::int64_t position_ = 0;
    /// What could not be thrown through FFmpeg.
    std::exception_ptr failure_;
    /// The first error in FFmpeg's log. It steps over most damage, and tells of it only there.
    std::string complaint_;
    Owned<AVIOContext> input_;
    Owned<AVFormatContext> format_;
    AVStream* track_ = nullptr;
    /// Whether it is MP3 or AAC frames with no container, between which anything may lie.
    bool is_bare_ = false;
    std::int64_t last_packet_ = 0, end_of_packets_ = 0, skipped_bytes_ = 0;
};

}  // namespace quern::whisper

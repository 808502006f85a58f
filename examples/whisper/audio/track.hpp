#pragma once

#include "whisper/audio/demuxer.hpp"
#include "whisper/audio/mixer.hpp"

namespace quern::whisper {

/// The sound of one recording, in step with its container's clock. Damage that loses a syllable is a FileError.
class Track {
public:
    /// Its gaps are taken from `gap_allowance`, in seconds.
    Track(FileBytes& file, std::int64_t begin, double& gap_allowance);

    /// Gives the mixer a little more. Returns false at the end.
    bool play(Mixer& mixer);

    /// These are known at the end.
    std::int64_t next_part() const { return demuxer_.part().next; }
    std::vector<std::string> warnings() const;

private:
    bool decode_frame();
    void send_packet();
    void make_silent_frame();
    void reject_packet();
    void keep_time();
    /// Weighs the bytes that gave no sound, of which the ends of a stream may have a few more.
    void check_loss(bool at_edge);
    bool is_shorter_than_stated() const;
    [[noreturn]] void fail_here() const;

    FileBytes& file_;
    Demuxer demuxer_;
    Owned<AVCodecContext> codec_;
    Owned<AVPacket> packet_ = own(av_packet_alloc());
    Owned<AVFrame> frame_ = own(av_frame_alloc());
    bool has_frame_ = false, is_draining_ = false, has_glitch_ = false;

    /// In seconds: what has been decoded, what has been played with gaps, and where on the container's clock that
    /// began.
    double decoded_ = 0, played_ = 0, origin_ = 0;
    double gap_ = 0, &gap_allowance_;
    /// Until then, a gap means that data is missing.
    double suspect_until_ = -1;
    /// The bytes that gave sound, and those that gave none: since the last frame, and lately.
    double good_bytes_ = 0, newly_lost_bytes_ = 0, lost_bytes_ = 0;
};

}  // namespace quern::whisper

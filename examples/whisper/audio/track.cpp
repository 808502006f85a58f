#include "whisper/audio/track.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <span>
#include <utility>

namespace quern::whisper {
namespace {

/// A loss or a gap of less than this, such as the bad frame where two broadcasts were spliced, hides no word.
constexpr double syllable_seconds = 0.2;

/// The frames of FLAC and its kin have checksums, so a bad one is never a mere splice.
bool is_compressed_losslessly(AVCodecID codec) {
    const AVCodecDescriptor* descriptor = avcodec_descriptor_get(codec);
    return descriptor != nullptr && (descriptor->props & AV_CODEC_PROP_LOSSY) == 0 &&
           av_get_bits_per_sample(codec) == 0;
}

/// Phones leave out the pauses of AMR speech. Each 20 ms of one is a frame that describes the noise, or an empty frame
/// (RFC 4867). FFmpeg's decoders would take those for damage.
bool is_pause(AVCodecID codec, const AVPacket& packet) {
    constexpr int longest_pause_frame = 6, empty = 15;
    const bool is_amr = codec == AV_CODEC_ID_AMR_NB || codec == AV_CODEC_ID_AMR_WB;
    if (!is_amr || packet.size == 0 || packet.size > longest_pause_frame) return false;
    const int type = packet.data[0] >> 3 & 15, noise = codec == AV_CODEC_ID_AMR_NB ? 8 : 9;
    return type == noise || type == empty;
}

}  // namespace

Track::Track(FileBytes& file, std::int64_t begin, double& gap_allowance)
    : file_(file), demuxer_(file, begin), gap_allowance_(gap_allowance) {
    const AVCodecParameters* parameters = demuxer_.track().codecpar;
    const AVCodec* decoder = avcodec_find_decoder(parameters->codec_id);
    codec_ = own(avcodec_alloc_context3(decoder));
    codec_->pkt_timebase = demuxer_.track().time_base;
    if (is_compressed_losslessly(parameters->codec_id)) codec_->err_recognition = AV_EF_CRCCHECK | AV_EF_EXPLODE;
    int status =
        decoder == nullptr ? AVERROR_DECODER_NOT_FOUND : avcodec_parameters_to_context(codec_.get(), parameters);
    if (status >= 0) status = avcodec_open2(codec_.get(), decoder, nullptr);
    if (status < 0)
        file.fail(fmt::format("its sound ({}) cannot be decoded: {}", avcodec_get_name(parameters->codec_id),
                              ffmpeg_message(status)));
    if (const std::int64_t start = demuxer_.format().start_time; start != AV_NOPTS_VALUE)
        origin_ = static_cast<double>(start) / AV_TIME_BASE;
}

bool Track::play(Mixer& mixer) {
    if (!has_frame_) {
        if (!decode_frame()) {
            check_loss(true);
            // Either alone is ordinary: a header may be wrong, and a broadcast is left at any byte.
            if (is_shorter_than_stated() && demuxer_.ends_within_frame()) fail_here();
            const bool promises_sound = avformat_index_get_entries_count(&demuxer_.track()) > 0;
            if (good_bytes_ == 0 && promises_sound) file_.fail("its sound is not in the file itself");
            return false;
        }
        keep_time();
    }
    has_frame_ = gap_ > 0;
    if (has_frame_) {
        const double seconds = std::min(gap_, 1.0);
        mixer.add_silence(seconds);
        gap_ -= seconds, played_ += seconds;
        return true;
    }
    mixer.add(*frame_);
    const bool is_first = decoded_ == 0;
    const double seconds = static_cast<double>(frame_->nb_samples) / frame_->sample_rate;
    decoded_ += seconds, played_ += seconds;
    check_loss(is_first);
    return true;
}

bool Track::decode_frame() {
    for (;;) {
        const int status = avcodec_receive_frame(codec_.get(), frame_.get());
        if (status >= 0) return true;
        if (status == AVERROR_EOF) return false;
        if (status != AVERROR(EAGAIN)) {
            reject_packet();
        } else if (is_draining_) {
            return false;
        } else if (!demuxer_.read(*packet_)) {
            is_draining_ = true;
            avcodec_send_packet(codec_.get(), nullptr);
        } else if (is_pause(codec_->codec_id, *packet_)) {
            make_silent_frame();
            return true;
        } else {
            send_packet();
        }
    }
}

void Track::make_silent_frame() {
    constexpr int frames_per_second = 50;
    frame_->pts = packet_->pts;
    frame_->format = codec_->sample_fmt;
    frame_->sample_rate = codec_->sample_rate;
    frame_->nb_samples = codec_->sample_rate / frames_per_second;
    av_channel_layout_default(&frame_->ch_layout, 1);
    if (av_frame_get_buffer(frame_.get(), 0) < 0) fail_here();
    av_samples_set_silence(frame_->extended_data, 0, frame_->nb_samples, 1, codec_->sample_fmt);
    good_bytes_ += packet_->size;
}

void Track::send_packet() {
    // An empty one would be taken for the end.
    if (packet_->size == 0) return;
    if ((packet_->flags & AV_PKT_FLAG_CORRUPT) != 0) suspect_until_ = decoded_ + 1;
    newly_lost_bytes_ += static_cast<double>(demuxer_.skipped_bytes());
    good_bytes_ += packet_->size;
    lost_bytes_ = std::max(lost_bytes_ - packet_->size / 100.0, 0.0);
    if (avcodec_send_packet(codec_.get(), packet_.get()) < 0) reject_packet();
}

void Track::reject_packet() {
    if (codec_->err_recognition != 0 || is_draining_) fail_here();
    const int bytes = std::exchange(packet_->size, 0);
    good_bytes_ -= bytes;
    newly_lost_bytes_ += bytes;
}

void Track::check_loss(bool at_edge) {
    if (newly_lost_bytes_ == 0) return;
    // A stream that was copied from the air starts and ends within a frame, or within one's reach into those before.
    constexpr double edge_bytes = 4096;
    const double bytes = std::max(std::exchange(newly_lost_bytes_, 0) - (at_edge ? edge_bytes : 0), 0.0);
    lost_bytes_ += bytes;
    has_glitch_ |= bytes > 0;
    if (decoded_ == 0 || lost_bytes_ * decoded_ > syllable_seconds * good_bytes_) fail_here();
}

void Track::keep_time() {
    const int flags = demuxer_.format().iformat->flags;
    // Such formats have no clock, and FFmpeg's estimate of one goes astray where the rate changes.
    if ((flags & AVFMT_GENERIC_INDEX) != 0 || frame_->pts == AV_NOPTS_VALUE) return;
    const double gap = static_cast<double>(frame_->pts) * av_q2d(codec_->pkt_timebase) - origin_ - played_;
    if (gap > syllable_seconds && decoded_ < suspect_until_) fail_here();
    const bool clock_was_set = gap < -1 || (gap > 10 && (flags & AVFMT_TS_DISCONT) != 0);
    if (clock_was_set)
        origin_ += gap;
    else if (gap > syllable_seconds)
        gap_ = gap;
    if ((gap_allowance_ -= gap_) < 0) file_.fail("the gaps in its sound are longer than Quern's limit");
}

bool Track::is_shorter_than_stated() const {
    const AVStream& track = demuxer_.track();
    const bool states_length =
        track.duration != AV_NOPTS_VALUE && demuxer_.format().duration_estimation_method == AVFMT_DURATION_FROM_STREAM;
    return demuxer_.part().seems_cut ||
           (states_length && static_cast<double>(track.duration) * av_q2d(track.time_base) > played_ + 1);
}

void Track::fail_here() const { file_.fail_midway(fmt::format("it is damaged or cut short at {:.1f} s", played_)); }

std::vector<std::string> Track::warnings() const {
    std::vector<std::string> warnings;
    const AVFormatContext& format = demuxer_.format();
    if (is_shorter_than_stated())
        warnings.emplace_back("it holds less sound than its header says, so it may have been cut short");
    if (has_glitch_) warnings.emplace_back("a moment of it is damaged");
    const auto is_sound = [](const AVStream* stream) { return stream->codecpar->codec_type == AVMEDIA_TYPE_AUDIO; };
    if (const auto tracks = std::ranges::count_if(std::span(format.streams, format.nb_streams), is_sound); tracks > 1)
        warnings.push_back(fmt::format("it has {} sound tracks, and only the main one is heard", tracks));
    return warnings;
}

}  // namespace quern::whisper

#include "whisper/audio/demuxer.hpp"

extern "C" {
#include <libavutil/avstring.h>
}

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <span>

#include "common/strings.hpp"
#include "whisper/audio/tags.hpp"

namespace quern::whisper {
namespace {

/// By its contents alone, so that a pipe and a wrongly named file are read like any other.
const AVInputFormat* recognise(FileBytes& file, std::int64_t begin) {
    for (std::int64_t count = 1 << 12;; count *= 4) {
        std::string start = file.read(begin, count);
        const bool is_last_try = std::ssize(start) < count || count >= 1 << 20;
        AVProbeData probe{.filename = "", .buf = nullptr, .buf_size = static_cast<int>(start.size()), .mime_type = ""};
        start.append(AVPROBE_PADDING_SIZE, '\0');
        // FFmpeg 6 would disown AIFF and AU whose length is zero.
        if (start.starts_with("FORM")) start[7] |= 4;
        if (start.starts_with(".snd")) start[11] |= 4;
        probe.buf = reinterpret_cast<unsigned char*>(start.data());
        int score = 0;
        const AVInputFormat* kind = av_probe_input_format3(&probe, 1, &score);
        if (is_last_try || (kind != nullptr && score > AVPROBE_SCORE_RETRY)) return kind;
    }
}

}  // namespace

Demuxer::Demuxer(FileBytes& file, std::int64_t begin) : file_(file) {
    av_log_set_callback(note_complaint);
    const std::int64_t start = skip_tags(file, begin);
    const AVInputFormat* kind = recognise(file, start);
    if (kind == nullptr && begin > 0) file.fail_midway(fmt::format("what follows byte {} is not sound", start));
    if (kind == nullptr) file.fail(file.read(0, 1).empty() ? "it is empty" : "it is not a sound or video file");
    if (av_match_name(kind->name, "concat,dash,hls,imf,sbg,sdp,vobsub") != 0)
        file.fail(fmt::format("it is a playlist or script ({}), not a recording", kind->name));
    is_bare_ = av_match_name(kind->name, "aac,mp3") != 0;
    part_ = Part::find(file, start, kind->name);
    open(kind);
    choose_track();
}

void Demuxer::open(const AVInputFormat* kind) {
    constexpr int buffer_bytes = 1 << 15;
    auto* buffer = static_cast<unsigned char*>(av_malloc(buffer_bytes));
    if (buffer == nullptr) throw std::bad_alloc();
    input_ = own(avio_alloc_context(buffer, buffer_bytes, 0, this, read_bytes, nullptr, seek));

    AVFormatContext* format = own(avformat_alloc_context()).release();
    format->opaque = this;
    format->pb = input_.get();
    // Its packets are whole frames as they come, and a parser would forget where they lay.
    if (std::string_view(kind->name) == "aac") format->flags |= AVFMT_FLAG_NOPARSE | AVFMT_FLAG_NOFILLIN;
    // No protocol has this name, so no demuxer can open a file or URL that the recording names.
    AVDictionary* options = nullptr;
    int status = av_dict_set(&options, "protocol_whitelist", "none", 0);
    if (status >= 0) status = avformat_open_input(&format, "", kind, &options);
    av_dict_free(&options);
    format_.reset(format);
    if (status >= 0) {
        // Those so far were about headers that it can do without.
        complaint_.clear();
        end_of_packets_ = avio_tell(input_.get());
        status = avformat_find_stream_info(format, nullptr);
    }
    if (status < 0) file_.fail(fmt::format("it is damaged or unfinished: {}", cause_of(status)));
}

void Demuxer::choose_track() {
    const auto is_default = [](const AVStream* stream) { return (stream->disposition & AV_DISPOSITION_DEFAULT) != 0; };
    const std::span streams(format_->streams, format_->nb_streams);
    for (AVStream* stream : streams) {
        if (stream->codecpar->codec_type != AVMEDIA_TYPE_AUDIO) continue;
        if (track_ == nullptr || (is_default(stream) && !is_default(track_))) track_ = stream;
    }
    if (track_ == nullptr) file_.fail("it has no sound track");
    for (AVStream* stream : streams)
        if (stream != track_) stream->discard = AVDISCARD_ALL;
}

bool Demuxer::read(AVPacket& packet) {
    if (is_bare_ && stops_at_tag()) return false;
    int status = 0;
    do {
        av_packet_unref(&packet);
        status = av_read_frame(format_.get(), &packet);
    } while (status == AVERROR(EAGAIN) || (status >= 0 && packet.stream_index != track_->index));

    // AAC's demuxer takes the few bytes of an unfinished header for a failure to read.
    const bool has_ended = status == AVERROR_EOF || (status < 0 && is_bare_ && avio_feof(input_.get()) != 0);
    if (status < 0) check_index();
    if (failure_ || !complaint_.empty() || (status < 0 && !has_ended)) file_.fail_midway(cause_of(status));
    if (has_ended) return false;

    if (is_bare_) {
        // MP3's decoder steps over zeros without a word. At the end they are only padding.
        const std::span bytes(packet.data, packet.size);
        const auto sound = std::ranges::find_if(bytes, [](std::uint8_t byte) { return byte != 0; });
        if (sound == bytes.end()) return read(packet);
        skipped_bytes_ = std::max<std::int64_t>(packet.pos - end_of_packets_, 0) + (sound - bytes.begin());
        last_packet_ = packet.pos;
        end_of_packets_ = packet.pos + packet.size;
    }
    return true;
}

/// Bytes of a tag's picture would pass for frames, so what follows a tag is read as another recording.
bool Demuxer::stops_at_tag() {
    if (tag_length(part_.read(file_, end_of_packets_, tag_header_bytes)) == 0) return false;
    part_.stop_at(part_.begin + end_of_packets_);
    return true;
}

bool Demuxer::ends_within_frame() const {
    if (!is_bare_) return false;
    std::string packet = part_.read(file_, last_packet_, end_of_packets_ - last_packet_);
    const auto size = static_cast<int>(packet.size());
    packet.append(AV_INPUT_BUFFER_PADDING_SIZE, '\0');
    // A parser holds a frame back until it is whole.
    const Owned<AVCodecParserContext> parser = own(av_parser_init(track_->codecpar->codec_id));
    const Owned<AVCodecContext> codec = own(avcodec_alloc_context3(avcodec_find_decoder(track_->codecpar->codec_id)));
    std::uint8_t* frame = nullptr;
    int frame_size = 0;
    av_parser_parse2(parser.get(), codec.get(), &frame, &frame_size, reinterpret_cast<std::uint8_t*>(packet.data()),
                     size, AV_NOPTS_VALUE, AV_NOPTS_VALUE, 0);
    return frame_size == 0;
}

void Demuxer::check_index() const {
    const AVIndexEntry* last = avformat_index_get_entry(track_, avformat_index_get_entries_count(track_) - 1);
    if (last != nullptr && last->pos > part_.size() - last->size) file_.fail_midway("it is cut short");
}

std::string Demuxer::cause_of(int error) const {
    if (failure_) std::rethrow_exception(failure_);
    return complaint_.empty() ? ffmpeg_message(error) : complaint_;
}

int Demuxer::read_bytes(void* demuxer, std::uint8_t* bytes, int count) {
    Demuxer& self = *static_cast<Demuxer*>(demuxer);
    try {
        const std::string read = self.part_.read(self.file_, self.position_, count);
        std::ranges::copy(read, bytes);
        self.position_ += std::ssize(read);
        return read.empty() ? AVERROR_EOF : static_cast<int>(read.size());
    } catch (...) {
        self.failure_ = std::current_exception();
        return AVERROR(EIO);
    }
}

std::int64_t Demuxer::seek(void* demuxer, std::int64_t offset, int whence) {
    Demuxer& self = *static_cast<Demuxer*>(demuxer);
    if (whence == AVSEEK_SIZE) return self.part_.size();
    // FFmpeg has made every other kind of seek into this one.
    return whence == SEEK_SET && offset >= 0 ? self.position_ = offset : AVERROR(EINVAL);
}

void Demuxer::note_complaint(void* source, int level, const char* pattern, std::va_list arguments) {
    if (level > AV_LOG_ERROR || source == nullptr || *static_cast<const AVClass**>(source) != avformat_get_class())
        return;
    auto* self = static_cast<Demuxer*>(static_cast<AVFormatContext*>(source)->opaque);
    if (self == nullptr || !self->complaint_.empty()) return;
    std::array<char, 200> text{};
    std::vsnprintf(text.data(), text.size(), pattern, arguments);
    self->complaint_ = programs::trim(text.data());
    // It may quote the file.
    std::ranges::replace_if(self->complaint_, [](unsigned char c) { return std::isprint(c) == 0; }, '?');
}

}  // namespace quern::whisper

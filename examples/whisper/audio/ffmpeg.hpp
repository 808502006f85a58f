// FFmpeg's libraries, and ownership of their objects.
#pragma once

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libswresample/swresample.h>
}

#include <array>
#include <memory>
#include <new>
#include <string>

namespace quern::whisper {

struct FfmpegDeleter {
    void operator()(AVCodecContext* codec) const { avcodec_free_context(&codec); }
    void operator()(AVCodecParserContext* parser) const { av_parser_close(parser); }
    void operator()(AVFormatContext* format) const { avformat_close_input(&format); }
    void operator()(AVFrame* frame) const { av_frame_free(&frame); }
    void operator()(AVPacket* packet) const { av_packet_free(&packet); }
    void operator()(SwrContext* resampler) const { swr_free(&resampler); }
    void operator()(AVIOContext* input) const {
        av_free(input->buffer);
        avio_context_free(&input);
    }
};

template <class Object>
using Owned = std::unique_ptr<Object, FfmpegDeleter>;

/// Takes what an allocating function has returned.
template <class Object>
Owned<Object> own(Object* allocated) {
    if (allocated == nullptr) throw std::bad_alloc();
    return Owned<Object>(allocated);
}

inline std::string ffmpeg_message(int error) {
    std::array<char, AV_ERROR_MAX_STRING_SIZE> text{};
    return av_make_error_string(text.data(), text.size(), error);
}

}  // namespace quern::whisper

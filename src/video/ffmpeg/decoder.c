/* Decodes packets on the calling thread. FFmpeg's own threads are not used, because each of the
 * loader's threads already decodes a different clip. */
#include <limits.h>

#include "base/numbers.h"
#include "video/ffmpeg/container.h"

#define DAMAGED "the video is damaged"

/* Returns true if dropping the frames that FFmpeg considers unreferenced changes no other frame. */
static bool can_skip_frames(const AVCodecParameters *codec) {
    /* In HEVC, a higher temporal layer may still refer to such a frame. The hvcC record, as stored
     * in MP4, gives the number of layers. */
    if (codec->codec_id == AV_CODEC_ID_HEVC)
        return codec->extradata_size > 22 && codec->extradata[0] == 1 &&
               (codec->extradata[21] >> 3 & 7) == 1;
    return codec->codec_id == AV_CODEC_ID_H264 || codec->codec_id == AV_CODEC_ID_MPEG2VIDEO ||
           codec->codec_id == AV_CODEC_ID_MPEG1VIDEO;
}

/* The decoder is always created anew. A flushed decoder would keep state from earlier packets,
 * including the effects of damage. */
fl_status fl_decoder_start(fl_container *container, int delay, bool shows_incomplete,
                           fl_error *error) {
    const AVCodecParameters *parameters = container->stream->codecpar;
    const AVCodec *codec = avcodec_find_decoder(parameters->codec_id);
    if (!codec)
        return FL_FAIL(error, FL_ERROR_DATA, "this FFmpeg has no decoder for its codec, %s",
                       avcodec_get_name(parameters->codec_id));
    if ((int64_t)parameters->width * parameters->height > container->host->most_pixels)
        return FL_FAIL(
            error, FL_ERROR_DATA,
            "its frames, of %dx%d, are over the limit of %lld pixels (FEEDLINE_MAX_PIXELS)",
            parameters->width, parameters->height, (long long)container->host->most_pixels);
    avcodec_free_context(&container->decoder);
    AVCodecContext *decoder = container->decoder = avcodec_alloc_context3(codec);
    if (!decoder || avcodec_parameters_to_context(decoder, parameters) < 0)
        return FL_OUT_OF_MEMORY(error);
    container->can_skip_frames = can_skip_frames(parameters);
    container->has_recovered = false;
    decoder->opaque = container->host;
    decoder->get_buffer2 = fl_frame_allocate;
    decoder->thread_count = 1;
    decoder->max_pixels = fl_min(container->host->most_pixels, INT_MAX);
    decoder->flags |= AV_CODEC_FLAG_UNALIGNED | AV_CODEC_FLAG_BITEXACT |
                      (shows_incomplete ? AV_CODEC_FLAG_OUTPUT_CORRUPT : 0);
    /* H.264 need not declare its reordering depth, and the decoder would lose a frame in
     * discovering it. */
    if (codec->id == AV_CODEC_ID_H264)
        decoder->has_b_frames = (int)fl_clamp(delay, decoder->has_b_frames, 16);
    /* The other decoders flag a frame whose damage they concealed. HEVC's must be told to fail. */
    if (codec->id == AV_CODEC_ID_HEVC)
        decoder->err_recognition |= AV_EF_EXPLODE;
    return fl_container_check(container, avcodec_open2(decoder, codec, NULL),
                              "the video's decoder cannot start", error);
}

fl_status fl_decoder_send(fl_container *container, int64_t label, bool may_skip, fl_error *error) {
    AVPacket *packet = container->packet;
    packet->pts = label;
    packet->dts = AV_NOPTS_VALUE;
    packet->flags &= ~AV_PKT_FLAG_DISCARD; /* A discarded frame's damage would go unseen. */
    container->decoder->skip_frame =
        may_skip && container->can_skip_frames ? AVDISCARD_NONREF : AVDISCARD_DEFAULT;
    return fl_container_check(container, avcodec_send_packet(container->decoder, packet), DAMAGED,
                              error);
}

fl_status fl_decoder_drain(fl_container *container, fl_error *error) {
    return fl_container_check(container, avcodec_send_packet(container->decoder, NULL), DAMAGED,
                              error);
}

static int64_t own_memory(const AVCodecContext *decoder, const AVFrame *frame) {
    enum { USUAL_FRAMES = 10 };
    int64_t size = llabs(frame->linesize[0]) * frame->height * 3 / 2;
    return fl_frames_are_hosted(decoder) ? 0 : size * USUAL_FRAMES;
}

fl_status fl_decoder_receive(fl_container *container, fl_decoded *out, fl_error *error) {
    AVFrame *frame = av_frame_alloc();
    if (!frame)
        return FL_OUT_OF_MEMORY(error);
    int code = avcodec_receive_frame(container->decoder, frame);
    bool is_empty = code == AVERROR(EAGAIN) || code == AVERROR_EOF;
    fl_status status = fl_container_check(container, is_empty ? 0 : code, DAMAGED, error);
    if (status != FL_OK || is_empty) {
        av_frame_free(&frame);
        return status != FL_OK ? status : code == AVERROR_EOF ? FL_END : FL_NEED_INPUT;
    }
    /* In H.264 the corrupt flag marks the frames before the first complete frame. Draining also
     * sets the flag, wrongly, so it is ignored once a complete frame has been output. */
    bool is_corrupt = frame->flags & AV_FRAME_FLAG_CORRUPT && !container->has_recovered;
    container->has_recovered |= !is_corrupt && container->decoder->codec_id == AV_CODEC_ID_H264;
    *out = (fl_decoded){
        .frame = frame,
        .label = frame->pts,
        .is_damaged = frame->decode_error_flags || is_corrupt,
        .is_predicted =
            frame->pict_type == AV_PICTURE_TYPE_P || frame->pict_type == AV_PICTURE_TYPE_B,
        .own_memory = own_memory(container->decoder, frame),
    };
    return FL_OK;
}

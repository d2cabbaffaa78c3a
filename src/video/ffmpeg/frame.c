/* Allocates frame buffers from the host, and describes a decoded frame as an fl_picture. */
#include <libavutil/imgutils.h>
#include <libavutil/pixdesc.h>
#include <libswscale/swscale.h>

#include "base/numbers.h"
#include "video/ffmpeg/container.h"

enum { ALIGNMENT = 64 };

/* Allocates one buffer for all the planes. Each plane is padded, because a decoder may read past
 * its end. */
static int lay_out(AVFrame *frame, fl_video_host *host, int width, int height) {
    /* Some decoders require the luma stride to be an exact multiple of the chroma strides. */
    const AVPixFmtDescriptor *format = av_pix_fmt_desc_get(frame->format);
    int code = av_image_fill_linesizes(frame->linesize, frame->format,
                                       (int)fl_round_up(width, ALIGNMENT << format->log2_chroma_w));
    ptrdiff_t strides[4];
    for (int i = 0; i < 4; i++)
        strides[i] = frame->linesize[i];
    size_t sizes[4], total = 0;
    if (code < 0 || (code = av_image_fill_plane_sizes(sizes, frame->format, height, strides)) < 0)
        return code;
    for (int i = 0; i < 4 && sizes[i] > 0; i++)
        total += sizes[i] =
            (size_t)fl_round_up((int64_t)sizes[i] + 2 * (int64_t)ALIGNMENT, ALIGNMENT);
    void *owner;
    uint8_t *data = host->allocate(host, total, &owner);
    if (!data)
        return AVERROR(ENOMEM);
    frame->buf[0] = av_buffer_create(data, total, host->release, owner, 0);
    if (!frame->buf[0]) {
        host->release(owner, data);
        return AVERROR(ENOMEM);
    }
    for (int i = 0; i < 4 && sizes[i] > 0; data += sizes[i++])
        frame->data[i] = data;
    frame->extended_data = frame->data;
    return 0;
}

/* The host's buffers are not zeroed, so only decoders that write every pixel of a frame get them.
 * Other decoders may rely on FFmpeg's buffers, which start out zeroed. */
bool fl_frames_are_hosted(const AVCodecContext *decoder) {
    enum AVCodecID id = decoder->codec_id;
    return decoder->codec->capabilities & AV_CODEC_CAP_DR1 &&
           (id == AV_CODEC_ID_H264 || id == AV_CODEC_ID_HEVC || id == AV_CODEC_ID_VP9);
}

int fl_frame_allocate(AVCodecContext *decoder, AVFrame *frame, int flags) {
    if (!fl_frames_are_hosted(decoder))
        return avcodec_default_get_buffer2(decoder, frame, flags);
    int width = frame->width, height = frame->height, alignments[AV_NUM_DATA_POINTERS];
    avcodec_align_dimensions2(decoder, &width, &height, alignments);
    return lay_out(frame, decoder->opaque, width, height);
}

void fl_frame_release(AVFrame *frame) { av_frame_free(&frame); }

static bool has_plain_planes(const AVFrame *frame, const AVPixFmtDescriptor *format) {
    bool is_plain = !(format->flags & (AV_PIX_FMT_FLAG_BE | AV_PIX_FMT_FLAG_PAL |
                                       AV_PIX_FMT_FLAG_BITSTREAM | AV_PIX_FMT_FLAG_FLOAT));
    for (int i = 0; i < fl_min(format->nb_components, 3); i++) {
        const AVComponentDescriptor *part = &format->comp[i];
        is_plain &= part->depth >= 8 && part->depth <= 16 && part->shift == 0 &&
                    part->step == (part->depth > 8 ? 2 : 1) && frame->linesize[part->plane] > 0;
    }
    return is_plain;
}

/* Converts the frame in place to planar RGB or to YUV 4:4:4. */
static fl_status make_planar(fl_container *container, AVFrame *frame, fl_error *error) {
    const AVPixFmtDescriptor *format = av_pix_fmt_desc_get(frame->format);
    bool is_rgb =
        format->flags & (AV_PIX_FMT_FLAG_RGB | AV_PIX_FMT_FLAG_PAL) || format->nb_components < 3;
    enum AVPixelFormat target = is_rgb ? AV_PIX_FMT_GBRP : AV_PIX_FMT_YUV444P;
    container->converter = sws_getCachedContext(
        container->converter, frame->width, frame->height, frame->format, frame->width,
        frame->height, target, SWS_POINT | SWS_BITEXACT | SWS_ACCURATE_RND, NULL, NULL, NULL);
    if (!container->converter && sws_isSupportedInput(frame->format))
        return FL_OUT_OF_MEMORY(error);
    if (!container->converter)
        return FL_FAIL(error, FL_ERROR_DATA, "its pixel format, %s, cannot be read", format->name);
    AVFrame *planar = av_frame_alloc();
    if (!planar)
        return FL_OUT_OF_MEMORY(error);
    planar->format = target;
    planar->width = frame->width;
    planar->height = frame->height;
    planar->colorspace = frame->colorspace;
    planar->color_range = frame->color_range;
    int code = lay_out(planar, container->host, frame->width, frame->height);
    if (code >= 0)
        code = sws_scale(container->converter, (const uint8_t *const *)frame->data, frame->linesize,
                         0, frame->height, planar->data, planar->linesize);
    if (code >= 0) {
        av_frame_unref(frame);
        av_frame_move_ref(frame, planar);
    }
    av_frame_free(&planar);
    return fl_container_check(container, code, "its pixels cannot be converted", error);
}

/* Sets the luma weights. A video that names no colour matrix is taken as BT.601, as in FFmpeg. */
static fl_status find_matrix(const AVFrame *frame, fl_picture *out, fl_error *error) {
    static const struct {
        enum AVColorSpace space;
        double red, blue;
    } known[] = {
        {AVCOL_SPC_UNSPECIFIED, 0.299, 0.114},
        {AVCOL_SPC_RESERVED, 0.299, 0.114},
        {AVCOL_SPC_RGB, 0.299, 0.114},
        {AVCOL_SPC_BT470BG, 0.299, 0.114},
        {AVCOL_SPC_SMPTE170M, 0.299, 0.114},
        {AVCOL_SPC_BT709, 0.2126, 0.0722},
        {AVCOL_SPC_FCC, 0.30, 0.11},
        {AVCOL_SPC_SMPTE240M, 0.212, 0.087},
        {AVCOL_SPC_BT2020_NCL, 0.2627, 0.0593},
        {AVCOL_SPC_BT2020_CL, 0.2627, 0.0593},
    };
    for (size_t i = 0; i < FL_COUNT(known); i++) {
        if (known[i].space != frame->colorspace)
            continue;
        out->red = known[i].red;
        out->blue = known[i].blue;
        return FL_OK;
    }
    const char *name = av_color_space_name(frame->colorspace);
    return FL_FAIL(error, FL_ERROR_DATA, "its colour matrix, %s, cannot be read",
                   name ? name : "an unknown one");
}

fl_status fl_frame_view(fl_container *container, AVFrame *frame, fl_picture *out, fl_error *error) {
    if (!has_plain_planes(frame, av_pix_fmt_desc_get(frame->format)))
        FL_TRY(make_planar(container, frame, error));
    const AVPixFmtDescriptor *format = av_pix_fmt_desc_get(frame->format);
    *out = (fl_picture){
        .width = frame->width,
        .height = frame->height,
        .bits = format->comp[0].depth,
        .planes = format->nb_components < 3 ? 1 : 3,
        .shifts = {format->log2_chroma_w, format->log2_chroma_h},
        .is_rgb = format->flags & AV_PIX_FMT_FLAG_RGB,
    };
    out->is_full_range = out->is_rgb || frame->color_range == AVCOL_RANGE_JPEG ||
                         strncmp(format->name, "yuvj", 4) == 0 ||
                         (out->planes == 1 && frame->color_range != AVCOL_RANGE_MPEG);
    for (int i = 0; i < out->planes; i++) {
        out->data[i] = frame->data[format->comp[i].plane];
        out->strides[i] = (size_t)frame->linesize[format->comp[i].plane];
    }
    return out->is_rgb ? FL_OK : find_matrix(frame, out, error);
}

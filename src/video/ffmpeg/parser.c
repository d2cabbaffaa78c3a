/* Reads the order in which frames are shown from the codec's own headers. FFmpeg's parsers do this
 * without decoding, and without regard to the container's timestamps. */
#include "video/ffmpeg/container.h"

static bool has_picture_order_count(enum AVCodecID codec) {
    return codec == AV_CODEC_ID_H264 || codec == AV_CODEC_ID_HEVC;
}

bool fl_parser_knows(enum AVCodecID codec) {
    return has_picture_order_count(codec) || codec == AV_CODEC_ID_MPEG1VIDEO ||
           codec == AV_CODEC_ID_MPEG2VIDEO || codec == AV_CODEC_ID_MPEG4;
}

static fl_status start_parser(fl_container *container, fl_error *error) {
    const AVCodecParameters *parameters = container->stream->codecpar;
    avcodec_free_context(&container->parsed);
    container->parsed = avcodec_alloc_context3(NULL);
    if (!container->parsed || avcodec_parameters_to_context(container->parsed, parameters) < 0)
        return FL_OUT_OF_MEMORY(error);
    container->parser = av_parser_init((int)parameters->codec_id);
    if (!container->parser)
        return fl_container_check(container, AVERROR(ENOSYS), "the video's parser cannot start",
                                  error);
    container->parser->flags |= PARSER_FLAG_COMPLETE_FRAMES;
    return FL_OK;
}

fl_status fl_parser_read_order(fl_container *container, int64_t *out, fl_error *error) {
    if (!container->parser)
        FL_TRY(start_parser(container, error));
    FL_TRY(fl_container_fill_packet(container, error));
    AVCodecParserContext *parser = container->parser;
    uint8_t *frame;
    int frame_size;
    av_parser_parse2(parser, container->parsed, &frame, &frame_size, container->packet->data,
                     container->packet->size, AV_NOPTS_VALUE, AV_NOPTS_VALUE, -1);
    if (has_picture_order_count(container->parsed->codec_id)) {
        /* The picture order count may start again at a key frame. */
        container->anchors += parser->key_frame == 1;
        *out = container->anchors * (INT64_C(1) << 32) + parser->output_picture_number;
    } else {
        /* B-frames are shown just before the last I-frame or P-frame that was decoded. */
        bool is_anchor = parser->pict_type != AV_PICTURE_TYPE_B;
        container->anchors += is_anchor;
        *out = 2 * container->anchors + is_anchor;
    }
    return FL_OK;
}

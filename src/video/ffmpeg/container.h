/* Declarations that the video module's files share. Most of these functions fill the table
 * fl_video_module, and video/module.h gives their contracts. */
#pragma once

#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>

#include "video/module.h"

struct fl_container {
    fl_video_host *host;
    int64_t position; /* The offset in the file of FFmpeg's next read. */
    AVIOContext *io;
    AVFormatContext *format;
    AVStream *stream; /* The selected video track. */
    AVPacket *packet; /* The current packet. */
    bool is_mp4, is_avi;
    int next_entry;  /* The next packet's entry in an MP4's index, or -1 after the first seek. */
    bool skips_data; /* True while the packet that FFmpeg is reading will not be decoded. */
    bool lacks_data; /* True if the current packet's data has not been read. */

    AVCodecParserContext *parser; /* NULL until it is needed. */
    AVCodecContext *parsed;       /* The parser's copy of the track's parameters. */
    /* Counts the parsed frames from which the order of other frames is reckoned. */
    int64_t anchors;

    AVCodecContext *decoder;
    bool can_skip_frames; /* True if dropping non-reference frames is safe in this codec. */
    bool has_recovered;   /* True once an H.264 decoder has output a frame that is not corrupt. */
    /* Converts frames that are not planar. NULL until it is needed. */
    struct SwsContext *converter;
};

/* Turns the result of an FFmpeg call into a status. A failure of the host takes precedence.
 * Otherwise a negative `code` is an error, whose message is `doing` followed by FFmpeg's text. */
FL_CHECKED fl_status fl_container_check(const fl_container *container, int code, const char *doing,
                                        fl_error *error);

fl_status fl_container_open(fl_video_host *host, fl_container **out, fl_video_track *track,
                            fl_error *error);
void fl_container_close(fl_container *container);
fl_status fl_container_next_packet(fl_container *container, bool will_decode, fl_packet *out,
                                   fl_error *error);
bool fl_container_seek(fl_container *container, int64_t time);
/* Reads the current packet's data, if fl_container_next_packet() skipped it. */
FL_CHECKED fl_status fl_container_fill_packet(fl_container *container, fl_error *error);

/* Returns true if fl_parser_read_order() works for this codec. */
bool fl_parser_knows(enum AVCodecID codec);
fl_status fl_parser_read_order(fl_container *container, int64_t *out, fl_error *error);

fl_status fl_decoder_start(fl_container *container, int delay, bool shows_incomplete,
                           fl_error *error);
fl_status fl_decoder_send(fl_container *container, int64_t label, bool may_skip, fl_error *error);
fl_status fl_decoder_drain(fl_container *container, fl_error *error);
fl_status fl_decoder_receive(fl_container *container, fl_decoded *out, fl_error *error);

/* Returns true if this decoder's frame buffers come from the host. */
bool fl_frames_are_hosted(const AVCodecContext *decoder);
/* The decoder's get_buffer2 callback. It allocates from the host if fl_frames_are_hosted(), and
 * otherwise from FFmpeg. */
int fl_frame_allocate(AVCodecContext *decoder, AVFrame *frame, int flags);
fl_status fl_frame_view(fl_container *container, AVFrame *frame, fl_picture *out, fl_error *error);
void fl_frame_release(AVFrame *frame);

/* Between the files of the video module. See video/module.h for what each function does. */
#pragma once

#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>

#include "video/module.h"

struct fl_container {
    fl_video_host *host;
    int64_t position;
    AVIOContext *io;
    AVFormatContext *format;
    AVStream *stream;
    AVPacket *packet;
    bool is_mp4, is_avi;
    int next_entry; /* in an MP4's index, until the first seek; then -1 */
    bool skips_data;

    AVCodecContext *decoder;
    bool can_skip_frames, has_recovered;
    struct SwsContext *converter;
};

/* The host's failure if it has one; else FFmpeg's `code`, if that is an error, after `doing`. */
FL_CHECKED fl_status fl_container_check(const fl_container *container, int code, const char *doing,
                                        fl_error *error);

fl_status fl_container_open(fl_video_host *host, fl_container **out, fl_video_track *track,
                            fl_error *error);
void fl_container_close(fl_container *container);
fl_status fl_container_next_packet(fl_container *container, bool will_decode, fl_packet *out,
                                   fl_error *error);
bool fl_container_seek(fl_container *container, int64_t time);

fl_status fl_decoder_start(fl_container *container, int delay, fl_error *error);
fl_status fl_decoder_send(fl_container *container, int64_t label, bool may_skip, fl_error *error);
fl_status fl_decoder_drain(fl_container *container, fl_error *error);
fl_status fl_decoder_receive(fl_container *container, fl_decoded *out, fl_error *error);

bool fl_frames_are_hosted(const AVCodecContext *decoder);
/* An AVCodecContext's get_buffer2, which takes the memory from the host if they are. */
int fl_frame_allocate(AVCodecContext *decoder, AVFrame *frame, int flags);
fl_status fl_frame_view(fl_container *container, AVFrame *frame, fl_picture *out, fl_error *error);
void fl_frame_release(AVFrame *frame);

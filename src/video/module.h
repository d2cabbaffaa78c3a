/* All that Feedline asks of FFmpeg. It lies in a library of its own, built from video/ffmpeg/ and
 * loaded on first use, so that everything else works where FFmpeg is not installed. */
#pragma once

#include "base/error.h"

#define FL_NO_TIME INT64_MIN

/* What FFmpeg gets in place of files and frame buffers. A function that fails fills in `failure`,
 * which every later call then reports, since FFmpeg may pass over it. */
typedef struct fl_video_host {
    int64_t size;
    bool (*read)(struct fl_video_host *host, int64_t offset, uint8_t *data, size_t size);
    uint8_t *(*allocate)(struct fl_video_host *host, size_t size, void **owner);
    void (*release)(void *owner, uint8_t *data);
    int64_t most_pixels;
    fl_error failure;
} fl_video_host;

typedef struct fl_video_track {
    int tick[2];     /* the unit of times, in seconds, as a fraction */
    bool has_times;  /* else its packets' pts say nothing of the order in which they are shown */
    int orientation; /* EXIF's */
} fl_video_track;

typedef struct fl_packet {
    int64_t pts, dts, duration;
    int32_t size;
    bool is_key;
    bool is_hidden; /* it is decoded, but an edit list or the codec keeps it from being shown */
} fl_packet;

typedef struct AVFrame fl_frame;

typedef struct fl_decoded {
    fl_frame *frame;
    int64_t label;
    bool is_damaged, is_predicted;
    int64_t own_memory; /* what the decoder takes, if that is not from the host; about */
} fl_decoded;

/* The planes of a frame, in which each sample takes a byte or, over 8 bits, two. */
typedef struct fl_picture {
    int width, height, bits;
    int planes, shifts[2];
    bool is_rgb, is_full_range;
    double red, blue; /* their shares in luma */
    const uint8_t *data[3];
    size_t strides[3];
} fl_picture;

typedef struct fl_container fl_container;

typedef struct fl_video_module {
    unsigned (*version)(void); /* of libavformat */
    /* Opens the main video track. The host must outlive the container and its frames. */
    fl_status (*open)(fl_video_host *host, fl_container **out, fl_video_track *track,
                      fl_error *error);
    void (*close)(fl_container *container);
    /* Takes the next packet in hand, or returns FL_END. `will_decode` false saves reading it. */
    fl_status (*next_packet)(fl_container *container, bool will_decode, fl_packet *out,
                             fl_error *error);
    /* To a packet at or before that time, or so it says: not every format keeps its word. */
    bool (*seek)(fl_container *container, int64_t time);

    /* Starts afresh. A frame is shown at most `delay` places before its packet's. */
    fl_status (*start_decoder)(fl_container *container, int delay, fl_error *error);
    /* Decodes the packet in hand, unless `may_skip` and no other frame depends on it. */
    fl_status (*send)(fl_container *container, int64_t label, bool may_skip, fl_error *error);
    fl_status (*drain)(fl_container *container, fl_error *error);
    /* FL_NEED_INPUT if it needs a packet first; FL_END once it is drained. */
    fl_status (*receive)(fl_container *container, fl_decoded *out, fl_error *error);
    fl_status (*view)(fl_container *container, fl_frame *frame, fl_picture *out, fl_error *error);
    void (*release)(fl_frame *frame);
} fl_video_module;

/* The module's one export. NULL unless it was built with this version of Feedline. */
FL_API const fl_video_module *fl_video_module_start(const char *version);

/* The error says what to install. */
FL_CHECKED fl_status fl_video_module_load(const fl_video_module **out, fl_error *error);

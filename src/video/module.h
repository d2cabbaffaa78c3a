/* The interface to the video module, which makes all of Feedline's calls to FFmpeg.
 *
 * The module is built from video/ffmpeg/, as base/modules.h describes. It is loaded on first use,
 * so that the rest of Feedline works where FFmpeg is not installed. Demuxing and decoding run on
 * the calling thread, and only one thread may use a container at a time. */
#pragma once

#include "base/error.h"

/* The value of a timestamp that is missing. It equals FFmpeg's AV_NOPTS_VALUE. */
#define FL_NO_TIME INT64_MIN

/* The callbacks through which FFmpeg reads the video and allocates frame buffers. A callback that
 * fails records the cause in `failure`. FFmpeg may ignore a failed callback, so every later call to
 * the module reports that failure. */
typedef struct fl_video_host {
    int64_t size; /* The size of the video in bytes. */
    /* Reads exactly `size` bytes, or returns false. */
    bool (*read)(struct fl_video_host *host, int64_t offset, uint8_t *data, size_t size);
    /* Returns a frame buffer, or NULL. Pass `*owner` to `release` to free the buffer. */
    uint8_t *(*allocate)(struct fl_video_host *host, size_t size, void **owner);
    void (*release)(void *owner, uint8_t *data);
    int64_t most_pixels; /* A frame with more pixels than this is refused. */
    fl_error failure;
} fl_video_host;

/* Describes a video track, which FFmpeg calls a stream. */
typedef struct fl_video_track {
    int tick[2];    /* The time base: timestamps count units of tick[0] / tick[1] seconds. */
    bool has_times; /* False if the packets' PTS do not give the order in which frames are shown. */
    bool has_order; /* True if `read_order` knows the track's codec. */
    bool skips_data; /* True if `next_packet` can describe a packet without reading its data. */
    int orientation; /* The display rotation and flip, as an EXIF orientation from 1 to 8. */
} fl_video_track;

/* Describes one compressed packet, without its data. */
typedef struct fl_packet {
    /* The presentation timestamp, the decoding timestamp and the duration, in the track's time
     * base. Either timestamp may be FL_NO_TIME. */
    int64_t pts, dts, duration;
    int32_t size;
    bool is_key; /* True if the demuxer marks the packet as a key frame. */
    /* True if the packet is decoded, but an edit list or the codec keeps its frame from being
     * shown. */
    bool is_hidden;
} fl_packet;

typedef struct AVFrame fl_frame;

/* A frame that the decoder has output. */
typedef struct fl_decoded {
    fl_frame *frame;   /* The caller must pass this to the module's `release`. */
    int64_t label;     /* The label that was sent with the frame's packet. */
    bool is_damaged;   /* True if the decoder reported errors in the frame. */
    bool is_predicted; /* True for a P-frame or a B-frame. */
    /* An estimate of the bytes that the decoder allocates for its own frames. It is 0 if the frames
     * come from the host. */
    int64_t own_memory;
} fl_decoded;

/* A view of a frame's planes. A sample takes one byte, or two if `bits` is over 8. */
typedef struct fl_picture {
    int width, height, bits;
    int planes;    /* 1 for grey, otherwise 3. */
    int shifts[2]; /* The log2 of the chroma subsampling, horizontal and vertical. */
    bool is_rgb, is_full_range;
    double red, blue; /* The weights of red and blue in luma (Kr and Kb). */
    const uint8_t *data[3];
    size_t strides[3]; /* The bytes from one row to the next. */
} fl_picture;

/* An open file: its demuxer, its current packet and its decoder. */
typedef struct fl_container fl_container;

typedef struct fl_video_module {
    unsigned (*version)(void); /* Returns the version of libavformat. */
    /* Opens the file and selects its main video track. The host must outlive the container and the
     * container's frames. */
    fl_status (*open)(fl_video_host *host, fl_container **out, fl_video_track *track,
                      fl_error *error);
    void (*close)(fl_container *container); /* Accepts NULL. */
    /* Makes the track's next packet the current packet, or returns FL_END. If `will_decode` is
     * false, the module may skip reading the packet's data. */
    fl_status (*next_packet)(fl_container *container, bool will_decode, fl_packet *out,
                             fl_error *error);
    /* Asks FFmpeg to seek to a packet at or before `time`, and returns false if FFmpeg refuses.
     * Some formats land elsewhere, so the caller must check which packet comes next. */
    bool (*seek)(fl_container *container, int64_t time);
    /* Gives the current packet a number that is lower the earlier its frame is shown. The number
     * comes from the codec's headers, so the packet's data is read if it was skipped. Numbers can
     * be compared within a run of consecutive packets that begins at a key frame, if this is called
     * once for each packet of the run. */
    fl_status (*read_order)(fl_container *container, int64_t *out, fl_error *error);

    /* Replaces the decoder with a new one. `delay` is the reordering depth: the most places by
     * which a frame comes earlier in presentation order than in decoding order. A frame whose
     * reference frames are missing is output only if `shows_incomplete` is true. */
    fl_status (*start_decoder)(fl_container *container, int delay, bool shows_incomplete,
                               fl_error *error);
    /* Sends the current packet to the decoder, which attaches `label` to the resulting frame. If
     * `may_skip` is true, the decoder may drop a frame on which no other frame depends. */
    fl_status (*send)(fl_container *container, int64_t label, bool may_skip, fl_error *error);
    /* Tells the decoder that no more packets follow, so that it outputs the frames it holds. */
    fl_status (*drain)(fl_container *container, fl_error *error);
    /* Takes the next frame from the decoder. Returns FL_NEED_INPUT if the decoder needs another
     * packet first, and FL_END once a drained decoder has no frames left. */
    fl_status (*receive)(fl_container *container, fl_decoded *out, fl_error *error);
    /* Describes the frame's planes, first converting the frame in place if it is not planar. The
     * picture is valid until the frame is released. */
    fl_status (*view)(fl_container *container, fl_frame *frame, fl_picture *out, fl_error *error);
    void (*release)(fl_frame *frame);
} fl_video_module;

/* Returns the module, which is loaded by the first call and never unloaded. Any thread may call
 * this. On failure, the error says what to install. */
FL_CHECKED fl_status fl_video_module_load(const fl_video_module **out, fl_error *error);

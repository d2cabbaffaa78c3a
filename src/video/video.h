/* An open video, from which frames are decoded by number.
 *
 * Opening a video scans all its packets, unless its timeline is in the index cache. Reaching a
 * frame costs decoding from the key frame before it. The decoder can stay where a request ended, so
 * that consecutive clips do not decode a GOP twice. Only one thread may use a video at a time. See
 * timeline.h for how packets, keys and frames are numbered. */
#pragma once

#include "image/codecs/codec.h"
#include "video/input.h"
#include "video/timeline.h"

/* A decoded frame that has not been released yet. */
typedef struct fl_held_frame {
    int64_t number;
    fl_frame *frame;
} fl_held_frame;

/* The decoder's position in the video. Only playback.c uses these fields. */
typedef struct fl_playhead {
    bool is_live;        /* True if the decoder is started, and the other fields describe it. */
    bool is_drained;     /* True once the decoder has been told that no more packets follow. */
    bool has_shown_key;  /* True once packet `key` has given an undamaged intra frame. */
    int64_t key;         /* The packet from which decoding started. */
    int64_t key_order;   /* The codec's order of packet `key`, if the PTS are not trusted. */
    int64_t next_packet; /* The next packet to send to the decoder. */
    bool has_packet;     /* True if `next_packet` is already the container's current packet. */
    int64_t latest;      /* The number of the last frame that the decoder output, or -1. */
    int held_count;
    fl_held_frame held[FL_LONGEST_DELAY + 4]; /* The frames are in presentation order. */
} fl_playhead;

typedef struct fl_video {
    fl_video_input input;
    const fl_video_module *module;
    fl_container *container; /* NULL until a packet is first needed. */
    bool is_untouched;       /* True if the container is open and still at its first packet. */
    fl_video_track track;
    fl_timeline timeline;
    fl_playhead playhead;
    int64_t charged; /* The bytes charged to the budget for the timeline and FFmpeg's own memory. */
    int64_t frames_decoded; /* Counts every frame that the decoder has output, wanted or not. */
} fl_video;

/* Opens a video and obtains its timeline. If the bytes are not in memory, the timeline is read from
 * the index cache, or is built and stored there. The video takes its own references to what `bytes`
 * names. `budget` may be NULL. `*out` is set only on success. */
FL_CHECKED fl_status fl_video_open(const fl_video_bytes *bytes, fl_budget *budget, fl_video **out,
                                   fl_error *error);
/* Accepts NULL. */
void fl_video_close(fl_video *video);
/* Obtains only a file's timeline, through the index cache. If another process is building the
 * timeline, this waits if `patient` is true, and otherwise returns FL_BUSY. Call fl_timeline_free()
 * afterwards, even after a failure. */
FL_CHECKED fl_status fl_video_probe(fl_storage *storage, fl_object file, bool patient,
                                    fl_timeline *timeline, fl_error *error);

typedef struct fl_frame_request {
    const int64_t *numbers; /* The frames to decode, in ascending order. A number may repeat. */
    int64_t count;
    /* If this is not 0, requests for later frames will follow, so the decoder is kept running. They
     * will need the packets up to the key of frame `followed_to`. A number past the last frame
     * means all the remaining packets. */
    int64_t followed_to;
    /* Receives frame numbers[index], which is valid only during the call. The same index is
     * delivered again if decoding has to start over. */
    fl_status (*take)(void *context, int64_t index, const fl_image *frame, fl_error *error);
    void *context;
} fl_frame_request;

/* Decodes the requested frames and passes each to `request->take`. Earlier requests affect neither
 * the frames nor whether this request fails. */
FL_CHECKED fl_status fl_video_play(fl_video *video, const fl_frame_request *request,
                                   fl_error *error);

/* ---- Private to this folder */

#define FL_VIDEO_CHANGED(error)                                                                    \
    FL_FAIL(error, FL_ERROR_DATA, "the video is damaged, or has changed since it was opened")

/* Reads all the packets, and appends the serialised form of the video's timeline to `out`. */
FL_CHECKED fl_status fl_video_scan(fl_video *video, fl_vector *out, fl_error *error);
/* Positions the container at its first packet, by opening it anew if necessary. */
FL_CHECKED fl_status fl_video_rewind(fl_video *video, fl_error *error);
/* Makes packet `key`, which must be a key frame, the container's current packet. */
FL_CHECKED fl_status fl_video_seek(fl_video *video, int64_t key, fl_error *error);
/* Reads the container's next packet. Fails unless its size is that of the timeline's packet
 * `number`. */
FL_CHECKED fl_status fl_video_read_packet(fl_video *video, int64_t number, fl_error *error);
/* Raises the charge on the budget to cover the timeline and `bytes` of decoder memory. The charge
 * is not lowered until the video is closed. */
FL_CHECKED fl_status fl_video_charge(fl_video *video, int64_t bytes, fl_error *error);
/* Releases the held frames, and makes the next request start a new decoder. */
void fl_video_stop(fl_video *video);
/* Wraps a picture as an image that can be rendered. The picture must outlive the image. */
fl_image fl_image_from_picture(const fl_picture *picture, int orientation);

/* An open video: its timeline, and a decoder that stays where the last clip ended. */
#pragma once

#include "image/codecs/codec.h"
#include "video/input.h"
#include "video/timeline.h"

typedef struct fl_held_frame {
    int64_t number;
    fl_frame *frame;
} fl_held_frame;

/* Where the decoder is. Only playback.c knows more. */
typedef struct fl_playhead {
    bool is_live, is_drained, has_shown_key;
    int64_t key, next_packet;
    bool has_packet; /* that one is in hand */
    int64_t latest;  /* the number of the last frame that came out; -1 before the first */
    int held_count;
    fl_held_frame held[FL_LONGEST_DELAY + 4]; /* in order */
} fl_playhead;

typedef struct fl_video {
    fl_video_input input;
    const fl_video_module *module;
    fl_container *container;
    bool is_untouched; /* the container is at its first packet */
    fl_video_track track;
    fl_timeline timeline;
    fl_playhead playhead;
    int64_t charged; /* to the budget, for what FFmpeg allocates */
    int64_t frames_decoded;
} fl_video;

/* The timeline of a file that is not in memory is kept in the index cache. */
FL_CHECKED fl_status fl_video_open(const fl_video_bytes *bytes, fl_budget *budget, fl_video **out,
                                   fl_error *error);
void fl_video_close(fl_video *video);
/* That timeline alone, which must be freed on failure too. See fl_index_obtain for `patient`. */
FL_CHECKED fl_status fl_video_probe(fl_storage *storage, fl_object file, bool patient,
                                    fl_timeline *timeline, fl_error *error);

typedef struct fl_frame_request {
    const int64_t *numbers; /* in order; they may repeat */
    int64_t count;
    /* Requests for the frames after these will follow, up to the key of this frame, which may be
     * past the last; or 0. */
    int64_t followed_to;
    /* It may be given an index again, if decoding had to start over. */
    fl_status (*take)(void *context, int64_t index, const fl_image *frame, fl_error *error);
    void *context;
} fl_frame_request;

/* Neither the frames nor a failure depend on what was asked for before. */
FL_CHECKED fl_status fl_video_play(fl_video *video, const fl_frame_request *request,
                                   fl_error *error);

/* ---- Between the files of this folder */

/* Puts the container back at its first packet. */
FL_CHECKED fl_status fl_video_rewind(fl_video *video, fl_error *error);
/* Takes this packet, which is a key, in hand. */
FL_CHECKED fl_status fl_video_seek(fl_video *video, int64_t key, fl_error *error);
/* Takes the next packet in hand, which must be this one. */
FL_CHECKED fl_status fl_video_read_packet(fl_video *video, int64_t number, fl_error *error);
/* Raises what is charged for the timeline and a decoder that takes `bytes`. */
FL_CHECKED fl_status fl_video_charge(fl_video *video, int64_t bytes, fl_error *error);
void fl_video_stop(fl_video *video);
/* The image borrows the picture. */
fl_image fl_image_from_picture(const fl_picture *picture, int orientation);

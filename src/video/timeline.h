/* Which frames a video has, when each is shown, and what must be decoded to get it. All of that
 * comes from its packets, none of which is decoded. Frames are numbered as they are shown. */
#pragma once

#include "base/serial.h"
#include "video/module.h"

enum { FL_MOST_PACKETS = 1 << 24, FL_LONGEST_DELAY = 32 };

typedef struct fl_timed_packet {
    fl_packet packet;
    int32_t frame; /* -1 if it shows none */
    int32_t key;   /* the packet that decoding must start from; -1 if it cannot be decoded */
} fl_timed_packet;

typedef struct fl_timed_frame {
    int64_t time;
    int64_t packet;
} fl_timed_frame;

/* Start from a zeroed one. */
typedef struct fl_timeline {
    int64_t packet_count, frame_count;
    fl_timed_packet *packets;
    fl_timed_frame *frames;
    double tick; /* in seconds */
    int64_t end; /* when the last frame is over */
    int64_t first_key;
    int delay; /* the most places that a frame is shown before its packet's */
    /* The packets do not tell which frame each is, so frames are counted from the first key. */
    bool is_counted;
} fl_timeline;

/* The stored form is a track, and then each packet in about six bytes. `last` starts out zeroed.
 */
void fl_timeline_write_track(const fl_video_track *track, fl_vector *out);
void fl_timeline_write_packet(const fl_packet *packet, fl_packet *last, fl_vector *out);
/* It must be freed on failure too. */
FL_CHECKED fl_status fl_timeline_read(const fl_vector *stored, fl_timeline *timeline,
                                      fl_error *error);
void fl_timeline_free(fl_timeline *timeline);

/* The packet from which decoding gives this frame. */
static inline int64_t fl_timeline_key(const fl_timeline *timeline, int64_t frame) {
    return timeline->is_counted ? timeline->first_key
                                : timeline->packets[timeline->frames[frame].packet].key;
}

/* A timeline is the index of a video. It says which frames there are, when each frame is shown, and
 * from which key frame decoding must start to reach it.
 *
 * A timeline is built from the packets' metadata, which scan.c collects, and takes 56 bytes of
 * memory for each packet. Packets are numbered in decoding order, and frames in presentation order.
 * A "key" is the number of a key frame's packet. Times are in the track's time base. */
#pragma once

#include "base/serial.h"
#include "video/module.h"

/* The limits on a video's packet count and on a timeline's `delay`. */
enum { FL_MOST_PACKETS = 1 << 24, FL_LONGEST_DELAY = 32 };

typedef struct fl_timed_packet {
    fl_packet packet;
    int32_t frame; /* The number of the frame that the packet shows, or -1 if it shows none. */
    int32_t key;   /* The key from which to decode this packet, or -1 if it cannot be decoded. */
} fl_timed_packet;

typedef struct fl_timed_frame {
    int64_t time;   /* When the frame is shown. */
    int64_t packet; /* The number of the packet that holds the frame. */
} fl_timed_frame;

/* Zero this struct before passing it to fl_timeline_read(). */
typedef struct fl_timeline {
    int64_t packet_count, frame_count;
    fl_timed_packet *packets;
    fl_timed_frame *frames;
    double tick; /* The time base, in seconds. */
    int64_t end; /* The time at which the last frame stops being shown. */
    /* The first key, or 0 if no packet is marked. Earlier packets are ignored. */
    int64_t first_key;
    /* The reordering depth: the most places by which a frame comes earlier in presentation order
     * than in decoding order. */
    int delay;
    /* True if the PTS are missing or unreliable, so that a packet does not identify its frame. A
     * frame is then found by decoding from `first_key` and counting the frames that come out. */
    bool is_counted;
} fl_timeline;

/* These two append to a timeline's serialised form, which is the track followed by about six bytes
 * for each packet. Timestamps are stored as differences from `last`, which the caller zeroes before
 * the first packet. Bit n of `lost` is set if packet `first_key + 1 + n` is a leading frame that
 * must not be decoded, because the frames that it depends on were cut off. */
void fl_timeline_write_track(const fl_video_track *track, uint32_t lost, fl_vector *out);
void fl_timeline_write_packet(const fl_packet *packet, fl_packet *last, fl_vector *out);
/* Builds a timeline from its serialised form. Fails if the form is damaged or has no frames. Call
 * fl_timeline_free() afterwards, even after a failure. */
FL_CHECKED fl_status fl_timeline_read(const fl_vector *stored, fl_timeline *timeline,
                                      fl_error *error);
void fl_timeline_free(fl_timeline *timeline);

/* Returns the key from which decoding must start to reach `frame`. */
static inline int64_t fl_timeline_key(const fl_timeline *timeline, int64_t frame) {
    return timeline->is_counted ? timeline->first_key
                                : timeline->packets[timeline->frames[frame].packet].key;
}

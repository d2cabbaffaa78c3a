#include "video/timeline.h"

#include <stdlib.h>

#include "base/numbers.h"

enum { IS_KEY = 1, IS_HIDDEN = 2, HAS_PTS = 4, HAS_DTS = 8, ALL_FLAGS = 15 };

#define NO_FRAMES(error) FL_FAIL(error, FL_ERROR_DATA, "the video has no frames")

/* Times are limited so that no sum of them can overflow. */
#define LATEST_TIME (INT64_C(1) << 58)
#define LONGEST_FRAME (INT64_C(1) << 36)

void fl_timeline_write_track(const fl_video_track *track, uint32_t lost, fl_vector *out) {
    fl_write_small(out, fl_max(track->tick[0], 1));
    fl_write_small(out, fl_max(track->tick[1], 1));
    fl_write_small(out, track->has_times);
    fl_write_small(out, lost);
}

static bool is_time(int64_t time) { return time >= -LATEST_TIME && time <= LATEST_TIME; }

static void write_time(int64_t time, int64_t *last, fl_vector *out) {
    if (!is_time(time))
        return;
    fl_write_small(out, 2 * llabs(time - *last) + (time < *last));
    *last = time;
}

void fl_timeline_write_packet(const fl_packet *packet, fl_packet *last, fl_vector *out) {
    fl_write_small(out, packet->is_key * IS_KEY | packet->is_hidden * IS_HIDDEN |
                            is_time(packet->pts) * HAS_PTS | is_time(packet->dts) * HAS_DTS);
    fl_write_small(out, packet->size);
    write_time(packet->pts, &last->pts, out);
    write_time(packet->dts, &last->dts, out);
    write_time(fl_clamp(packet->duration, 0, LONGEST_FRAME), &last->duration, out);
}

static int64_t read_time(fl_reader *in, int64_t *last) {
    int64_t step = fl_read_small(in, 4 * LATEST_TIME + 1);
    *last = fl_clamp(*last + (step % 2 ? -(step / 2) : step / 2), -LATEST_TIME, LATEST_TIME);
    return *last;
}

static fl_status read_packets(fl_reader *in, fl_timeline *timeline, fl_error *error) {
    fl_vector packets = {0};
    for (fl_packet last = {0}; in->at < in->end && !in->failed;) {
        int64_t flags = fl_read_small(in, ALL_FLAGS);
        fl_packet packet = {.size = (int32_t)fl_read_small(in, INT32_MAX),
                            .is_key = flags & IS_KEY,
                            .is_hidden = flags & IS_HIDDEN};
        packet.pts = flags & HAS_PTS ? read_time(in, &last.pts) : FL_NO_TIME;
        packet.dts = flags & HAS_DTS ? read_time(in, &last.dts) : FL_NO_TIME;
        packet.duration = fl_clamp(read_time(in, &last.duration), 0, LONGEST_FRAME);
        fl_vector_add(&packets, &(fl_timed_packet){.packet = packet, .frame = -1, .key = -1},
                      sizeof(fl_timed_packet));
    }
    timeline->packets = packets.data;
    timeline->packet_count = (int64_t)FL_VECTOR_COUNT(&packets, fl_timed_packet);
    FL_TRY(fl_vector_check(&packets, error));
    if (in->failed || timeline->packet_count > FL_MOST_PACKETS)
        return FL_FAIL(error, FL_ERROR_DATA, "the video's index is damaged");
    return timeline->packets ? FL_OK : NO_FRAMES(error);
}

static int64_t find_first_key(const fl_timeline *timeline) {
    for (int64_t i = 0; i < timeline->packet_count; i++)
        if (timeline->packets[i].packet.is_key)
            return i;
    return 0;
}

/* Lists the shown frames in decoding order, and gives each packet its key. In an open GOP, the
 * leading frames follow a key frame but are shown before it. They need the previous key frame.
 * The leading frames of the first key are either lost, or need no earlier frame. */
static void list_frames(fl_timeline *timeline, bool has_times, uint32_t lost) {
    int64_t key = timeline->first_key, earlier_key = key, latest = FL_NO_TIME;
    bool leads = false;
    for (int64_t i = timeline->first_key; i < timeline->packet_count; i++) {
        int64_t bit = i - timeline->first_key - 1;
        if (bit >= 0 && bit < FL_LONGEST_DELAY && lost >> bit & 1)
            continue;
        fl_timed_packet *timed = &timeline->packets[i];
        const fl_packet *packet = &timed->packet;
        timeline->is_counted |= packet->pts == FL_NO_TIME;
        if (packet->is_key || i == timeline->first_key) {
            timeline->is_counted |= packet->pts < latest;
            earlier_key = key;
            key = i;
            leads = has_times;
        } else {
            leads &= packet->pts != FL_NO_TIME && packet->pts < timeline->packets[key].packet.pts;
        }
        timed->key = (int32_t)(leads && i != key ? earlier_key : key);
        if (packet->is_hidden)
            continue;
        latest = fl_max(latest, packet->pts);
        timeline->frames[timeline->frame_count++] = (fl_timed_frame){packet->pts, i};
    }
}

/* Sorts the frames by PTS and measures the reordering depth. Returns false if a frame would move by
 * more than FL_LONGEST_DELAY places. No codec reorders that far, so the timestamps must have
 * jumped, as they do where two files were joined. */
static bool sort_frames(fl_timeline *timeline) {
    fl_timed_frame *frames = timeline->frames;
    for (int64_t i = 1; i < timeline->frame_count; i++) {
        fl_timed_frame frame = frames[i];
        int64_t place = i;
        for (; place > 0 && i - place <= FL_LONGEST_DELAY && frames[place - 1].time > frame.time;
             place--)
            frames[place] = frames[place - 1];
        frames[place] = frame;
        if (i - place > FL_LONGEST_DELAY)
            return false;
        timeline->delay = (int)fl_max(timeline->delay, i - place);
    }
    return true;
}

/* Gives times to the frames of a video whose PTS cannot be used. The interval between frames is the
 * difference in DTS, or else the packet's duration, or else the previous interval. */
static void time_by_packets(fl_timeline *timeline, int64_t step) {
    int64_t count = 0, time = 0, last_dts = FL_NO_TIME;
    for (int64_t i = timeline->first_key; i < timeline->packet_count; i++) {
        const fl_packet *packet = &timeline->packets[i].packet;
        if (timeline->packets[i].key < 0 || packet->is_hidden)
            continue;
        bool follows = last_dts != FL_NO_TIME && packet->dts > last_dts;
        step = follows                ? fl_min(packet->dts - last_dts, LONGEST_FRAME)
               : packet->duration > 0 ? packet->duration
                                      : step;
        last_dts = packet->dts;
        timeline->frames[count++] = (fl_timed_frame){time += step, i};
    }
    timeline->delay = 0;
}

fl_status fl_timeline_read(const fl_vector *stored, fl_timeline *timeline, fl_error *error) {
    fl_reader in = {stored->data, (const uint8_t *)stored->data + stored->size};
    timeline->tick = (double)fl_max(fl_read_small(&in, INT32_MAX), 1);
    timeline->tick /= (double)fl_max(fl_read_small(&in, INT32_MAX), 1);
    bool has_times = fl_read_small(&in, 1);
    uint32_t lost = (uint32_t)fl_read_small(&in, UINT32_MAX);
    FL_TRY(read_packets(&in, timeline, error));
    fl_vector frames = {0};
    timeline->frames =
        fl_vector_extend(&frames, (size_t)timeline->packet_count * sizeof(fl_timed_frame));
    FL_TRY(fl_vector_check(&frames, error));
    timeline->first_key = find_first_key(timeline);
    list_frames(timeline, has_times, lost);
    if (timeline->frame_count == 0)
        return NO_FRAMES(error);

    int64_t usual_step = fl_max((int64_t)(1 / (25 * timeline->tick)), 1);
    timeline->is_counted = timeline->is_counted || !has_times || !sort_frames(timeline);
    if (timeline->is_counted)
        time_by_packets(timeline, usual_step);
    for (int64_t i = 0; i < timeline->frame_count; i++)
        timeline->packets[timeline->frames[i].packet].frame = (int32_t)i;
    const fl_timed_frame *last = &timeline->frames[timeline->frame_count - 1];
    int64_t step = timeline->packets[last->packet].packet.duration;
    if (step == 0)
        step = timeline->frame_count > 1 ? last->time - last[-1].time : usual_step;
    timeline->end = last->time + step;
    return FL_OK;
}

void fl_timeline_free(fl_timeline *timeline) {
    free(timeline->packets);
    free(timeline->frames);
}

/* Reads a video's packets, and writes the serialised form of its timeline.
 *
 * An ordinary video takes one pass and no decoding. Two kinds of video need a second look.
 *
 * - A video that was cut at an open GOP begins with leading frames. They follow the first key frame
 *   but are shown before it, and may depend on frames that were cut off. They are decoded, to see
 *   which of them come out.
 * - A muxer that lacks the PTS of some packets uses their DTS instead, and two frames then claim
 *   the same time. The PTS of such a video are compared with the order in the codec's headers. */
#include "base/numbers.h"
#include "base/threads/cancel_scope.h"
#include "video/video.h"

/* The first key frame, and the leading frames that come directly after it. */
typedef struct opening {
    int64_t key;        /* -1 until a key frame has been seen. */
    bool is_parsed;     /* True if frames are compared by the codec's order, and not by PTS. */
    int64_t key_order;  /* The key frame's order or PTS. */
    int leading;        /* The number of leading frames. */
    bool shows_leading; /* True if some leading frame is not hidden. */
} opening;

/* The PTS of the latest packets, and their orders if those have been read. */
typedef struct recent_packets {
    int64_t count;
    int64_t times[FL_LONGEST_DELAY], orders[FL_LONGEST_DELAY];
} recent_packets;

typedef struct scan {
    fl_video *video;
    fl_vector packets; /* In their serialised form. */
    int64_t packet_count;
    opening opening;
    recent_packets recent;
    bool reorders;  /* True if some packet's PTS is earlier than that of a packet before it. */
    bool has_clash; /* True if two packets have the same PTS, to within a millisecond. */
} scan;

static int remember(recent_packets *recent, int64_t time) {
    int place = (int)(recent->count++ % FL_LONGEST_DELAY);
    recent->times[place] = time;
    return place;
}

static fl_status next_packet(fl_video *video, bool will_decode, fl_packet *out, fl_error *error) {
    FL_TRY(fl_check_wanted(error));
    video->is_untouched = false;
    return video->module->next_packet(video->container, will_decode, out, error);
}

/* ---- The first pass */

static fl_status read_order(fl_video *video, const opening *start, const fl_packet *packet,
                            int64_t *out, fl_error *error) {
    *out = video->track.has_times ? packet->pts : FL_NO_TIME;
    return start->is_parsed ? video->module->read_order(video->container, out, error) : FL_OK;
}

/* Counts the current packet as a leading frame if it is one. */
static fl_status note_leading(fl_video *video, opening *start, const fl_packet *packet,
                              fl_error *error) {
    int64_t order;
    FL_TRY(read_order(video, start, packet, &order, error));
    if (order != FL_NO_TIME && order < start->key_order && start->leading < FL_LONGEST_DELAY) {
        start->leading++;
        start->shows_leading |= !packet->is_hidden;
    }
    return FL_OK;
}

static fl_status note_opening(scan *self, const fl_packet *packet, fl_error *error) {
    opening *start = &self->opening;
    const fl_video_track *track = &self->video->track;
    if (start->key >= 0 && self->packet_count == start->key + start->leading + 1)
        return note_leading(self->video, start, packet, error);
    if (start->key >= 0 || !packet->is_key)
        return FL_OK;
    start->key = self->packet_count;
    /* A PTS that differs from the DTS is seldom made up, and saves reading the packets' data. */
    bool seems_timed = track->has_times && packet->pts != packet->dts;
    start->is_parsed = track->has_order && !(track->skips_data && seems_timed);
    return read_order(self->video, start, packet, &start->key_order, error);
}

static void note_time(scan *self, int64_t time) {
    const fl_video_track *track = &self->video->track;
    if (!track->has_order || !track->has_times || time == FL_NO_TIME)
        return;
    uint64_t millisecond = (uint64_t)fl_max(track->tick[1] / fl_max(track->tick[0], 1) / 1000, 0);
    int64_t count = fl_min(self->recent.count, FL_LONGEST_DELAY);
    bool has_clash = false;
    for (int64_t i = 0; i < count; i++)
        has_clash |=
            (uint64_t)time - (uint64_t)self->recent.times[i] + millisecond <= 2 * millisecond;
    self->has_clash |= has_clash;
    self->reorders |= count > 0 && time < self->recent.times[(self->recent.count - 1) % count];
    remember(&self->recent, time);
}

static fl_status read_packets(scan *self, fl_error *error) {
    FL_TRY(fl_video_rewind(self->video, error));
    for (fl_packet packet, last = {0}; self->packet_count <= FL_MOST_PACKETS;
         self->packet_count++) {
        fl_status status = next_packet(self->video, false, &packet, error);
        if (status != FL_OK)
            return status == FL_END ? fl_vector_check(&self->packets, error) : status;
        fl_timeline_write_packet(&packet, &last, &self->packets);
        FL_TRY(note_opening(self, &packet, error));
        note_time(self, packet.pts);
    }
    return FL_FAIL(error, FL_ERROR_DATA, "the video has over %d frames", FL_MOST_PACKETS);
}

/* ---- The second look */

/* Reads a packet that the first pass has seen. */
static fl_status read_again(fl_video *video, fl_packet *out, fl_error *error) {
    fl_status status = next_packet(video, true, out, error);
    return status == FL_END ? FL_VIDEO_CHANGED(error) : status;
}

/* Makes the first key frame the current packet. */
static fl_status return_to_key(const scan *self, fl_packet *packet, fl_error *error) {
    FL_TRY(fl_video_rewind(self->video, error));
    for (int64_t number = 0; number <= self->opening.key; number++)
        FL_TRY(read_again(self->video, packet, error));
    return FL_OK;
}

/* Counts the leading frames again, this time by the codec's order. */
static fl_status parse_opening(scan *self, fl_error *error) {
    opening *start = &self->opening;
    *start = (opening){.key = start->key, .is_parsed = true};
    fl_packet packet = {0};
    FL_TRY(return_to_key(self, &packet, error));
    FL_TRY(read_order(self->video, start, &packet, &start->key_order, error));
    for (int seen = 0; seen == start->leading && start->key + seen + 1 < self->packet_count;
         seen++) {
        FL_TRY(read_again(self->video, &packet, error));
        FL_TRY(note_leading(self->video, start, &packet, error));
    }
    return FL_OK;
}

/* Takes the decoder's output after a call that returned `status`, and sets bit n of `sound` if an
 * undamaged frame has label n. A damaged packet is no error here: it only sets no bit. */
static fl_status collect(fl_video *video, fl_status status, uint64_t *sound, fl_error *error) {
    while (status == FL_OK) {
        fl_decoded decoded;
        status = video->module->receive(video->container, &decoded, error);
        if (status != FL_OK)
            break;
        if (!decoded.is_damaged && decoded.label >= 0 && decoded.label <= FL_LONGEST_DELAY)
            *sound |= UINT64_C(1) << decoded.label;
        video->module->release(decoded.frame);
    }
    return status == FL_NEED_INPUT || status == FL_END || status == FL_ERROR_DATA ? FL_OK : status;
}

static uint32_t all_leading(const opening *start) {
    return (uint32_t)((UINT64_C(1) << start->leading) - 1);
}

/* Decodes the first key frame and its leading frames. Sets bit n of `lost` if leading frame n does
 * not come out whole. */
static fl_status find_lost_frames(const scan *self, uint32_t *lost, fl_error *error) {
    fl_video *video = self->video;
    const fl_video_module *module = video->module;
    fl_packet packet;
    FL_TRY(return_to_key(self, &packet, error));
    FL_TRY(module->start_decoder(video->container, FL_LONGEST_DELAY, false, error));
    uint64_t sound = 0;
    for (int label = 0; label <= self->opening.leading; label++) {
        if (label > 0)
            FL_TRY(read_again(video, &packet, error));
        FL_TRY(collect(video, module->send(video->container, label, false, error), &sound, error));
    }
    FL_TRY(collect(video, module->drain(video->container, error), &sound, error));
    *lost = all_leading(&self->opening) & ~(uint32_t)(sound >> 1);
    return FL_OK;
}

static bool keeps_order(recent_packets *recent, int64_t time, int64_t order) {
    for (int64_t i = 0; i < fl_min(recent->count, FL_LONGEST_DELAY); i++)
        if ((time < recent->times[i]) != (order < recent->orders[i]))
            return false;
    recent->orders[remember(recent, time)] = order;
    return true;
}

/* Finds out whether the PTS put the frames in the same order as the codec's headers do. */
static fl_status check_times(const scan *self, bool *are_right, fl_error *error) {
    fl_video *video = self->video;
    recent_packets recent = {0};
    fl_packet packet = {0};
    fl_status status = return_to_key(self, &packet, error);
    for (*are_right = true; status == FL_OK && *are_right;
         status = next_packet(video, true, &packet, error)) {
        int64_t order;
        FL_TRY(video->module->read_order(video->container, &order, error));
        *are_right = packet.pts == FL_NO_TIME || keeps_order(&recent, packet.pts, order);
    }
    return status == FL_END ? FL_OK : status;
}

static fl_status write_timeline(scan *self, fl_vector *out, fl_error *error) {
    FL_TRY(read_packets(self, error));
    fl_video_track track = self->video->track;
    if (self->opening.key >= 0 && track.has_order) {
        if (self->reorders && self->has_clash)
            FL_TRY(check_times(self, &track.has_times, error));
        if (!self->opening.is_parsed && !(self->reorders && track.has_times))
            FL_TRY(parse_opening(self, error));
    }
    /* If an edit list hides all the leading frames, it does not matter whether they are lost. */
    uint32_t lost = all_leading(&self->opening);
    if (self->opening.shows_leading)
        FL_TRY(find_lost_frames(self, &lost, error));
    fl_timeline_write_track(&track, lost, out);
    fl_vector_add(out, self->packets.data, self->packets.size);
    return fl_vector_check(out, error);
}

fl_status fl_video_scan(fl_video *video, fl_vector *out, fl_error *error) {
    scan self = {.video = video, .opening.key = -1};
    fl_status status = write_timeline(&self, out, error);
    fl_vector_free(&self.packets);
    return status;
}

/* Decodes the requested frames, and as few other frames as possible.
 *
 * A request is cut into decode spans wherever a key frame lets the decoder jump ahead. A span is
 * decoded from its key frame up to the last packet that it needs. The span fails if any frame on
 * the way is damaged.
 *
 * Continuing with the previous request's decoder, or keeping the decoder running for the next
 * request, is only a short cut. If the short cut meets damage, the span is decoded again by
 * itself. */
#include <string.h>

#include "base/numbers.h"
#include "base/threads/cancel_scope.h"
#include "video/video.h"

#define OUT_OF_ORDER(error) FL_FAIL(error, FL_ERROR_DATA, "the video's frames are out of order")

/* Says why a span failed, which decides how it is retried. */
typedef enum trouble {
    OTHER_TROUBLE,
    UNDECODABLE, /* The frame cannot be decoded from the key at which decoding started. */
    DISORDER,    /* The decoder outputs frames in an order that contradicts their PTS. */
} trouble;

typedef struct decode_span {
    fl_video *video;
    const fl_frame_request *request;
    int64_t first, end;  /* The span's range of indexes into `request->numbers`. */
    int64_t last_packet; /* The last packet that holds one of the span's frames. */
    bool is_followed;    /* True if the decoder should be kept running for the next request. */
    trouble trouble;
} decode_span;

/* Returns true if the PTS are reliable enough to skip frames and to stop early. PTS that show no
 * reordering may have been made up by a muxer, and only decoding every frame reveals that. */
static bool trusts_times(const fl_timeline *timeline) {
    return !timeline->is_counted && timeline->delay > 0;
}

static void drop_first_frame(fl_video *video) {
    fl_playhead *head = &video->playhead;
    video->module->release(head->held[0].frame);
    memmove(head->held, head->held + 1, (size_t)--head->held_count * sizeof *head->held);
}

void fl_video_stop(fl_video *video) {
    while (video->playhead.held_count > 0)
        drop_first_frame(video);
    video->playhead.is_live = false;
}

static fl_status start_at(fl_video *video, int64_t key, fl_error *error) {
    fl_video_stop(video);
    FL_TRY(fl_video_seek(video, key, error));
    FL_TRY(video->module->start_decoder(video->container, video->timeline.delay, true, error));
    video->playhead = (fl_playhead){
        .is_live = true, .key = key, .next_packet = key, .has_packet = true, .latest = -1};
    return FL_OK;
}

/* Returns true if the span needs this frame, or if a following request may need it. */
static bool is_wanted(const decode_span *span, int64_t frame) {
    const int64_t *numbers = span->request->numbers;
    int64_t low = span->first, high = span->end;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (numbers[middle] < frame)
            low = middle + 1;
        else
            high = middle;
    }
    return low < span->end ? numbers[low] == frame : span->is_followed;
}

/* Returns the packet at which to stop feeding the decoder and drain it. */
static int64_t end_of_packets(const decode_span *span) {
    const fl_timeline *timeline = &span->video->timeline;
    int64_t end = span->last_packet + 1, followed_to = span->request->followed_to;
    if (!trusts_times(timeline) || (span->is_followed && followed_to >= timeline->frame_count))
        return timeline->packet_count;
    return span->is_followed ? fl_max(end, fl_timeline_key(timeline, followed_to)) : end;
}

/* Fails if the current packet, `number`, is a leading frame of the key at which decoding started,
 * although the PTS show no reordering. The decoder would drop that frame without a sign, and the
 * key frame would be taken for it. */
static fl_status check_key_order(decode_span *span, int64_t number, fl_error *error) {
    fl_video *video = span->video;
    fl_playhead *head = &video->playhead;
    if (number > head->key + 1 || head->key == video->timeline.first_key ||
        trusts_times(&video->timeline) || !video->track.has_order)
        return FL_OK;
    int64_t order;
    FL_TRY(video->module->read_order(video->container, &order, error));
    if (number == head->key)
        head->key_order = order;
    if (order >= head->key_order)
        return FL_OK;
    span->trouble = DISORDER;
    return OUT_OF_ORDER(error);
}

static fl_status feed(decode_span *span, fl_error *error) {
    fl_video *video = span->video;
    fl_playhead *head = &video->playhead;
    const fl_timeline *timeline = &video->timeline;
    FL_TRY(fl_check_wanted(error));
    if (head->next_packet >= end_of_packets(span)) {
        head->is_drained = true;
        return video->module->drain(video->container, error);
    }
    int64_t number = head->next_packet++;
    if (!head->has_packet)
        FL_TRY(fl_video_read_packet(video, number, error));
    head->has_packet = false;
    const fl_timed_packet *packet = &timeline->packets[number];
    if (packet->key < head->key)
        return FL_OK;
    FL_TRY(check_key_order(span, number, error));
    fl_status status = video->module->send(
        video->container, number, trusts_times(timeline) && !is_wanted(span, packet->frame), error);
    /* A cut in an edit list repeats packets, which the decoder may refuse as duplicates. */
    return status == FL_ERROR_DATA && timeline->is_counted && packet->packet.is_hidden ? FL_OK
                                                                                       : status;
}

/* Returns the number of the frame that was output with `label`, or -1 if it is not shown. */
static int64_t number_of(const fl_video *video, int64_t label) {
    const fl_timeline *timeline = &video->timeline;
    bool is_packet = label >= 0 && label < timeline->packet_count;
    if (!timeline->is_counted)
        return is_packet ? timeline->packets[label].frame : -1;
    return is_packet && timeline->packets[label].packet.is_hidden ? -1 : video->playhead.latest + 1;
}

/* Checks a frame that the decoder has output, and then holds or releases it. */
static fl_status admit(decode_span *span, const fl_decoded *decoded, fl_error *error) {
    fl_video *video = span->video;
    fl_playhead *head = &video->playhead;
    int64_t number = number_of(video, decoded->label);
    video->frames_decoded++;
    fl_status status = fl_video_charge(video, decoded->own_memory, error);
    if (status == FL_OK && decoded->is_damaged)
        status = FL_FAIL(error, FL_ERROR_DATA, "the video is damaged at frame %lld",
                         (long long)fl_max(number, head->latest + 1));
    if (status == FL_OK && number >= 0 &&
        (number <= head->latest || head->held_count == FL_COUNT(head->held))) {
        span->trouble = number <= head->latest ? DISORDER : UNDECODABLE;
        status = OUT_OF_ORDER(error);
    }
    head->has_shown_key |= status == FL_OK && decoded->label == head->key && !decoded->is_predicted;
    if (status != FL_OK || number < 0) {
        video->module->release(decoded->frame);
        return status;
    }
    head->held[head->held_count++] = (fl_held_frame){number, decoded->frame};
    head->latest = number;
    return FL_OK;
}

/* Feeds the decoder until it outputs one more frame. Returns FL_END if no frame is left. */
static fl_status advance(decode_span *span, fl_error *error) {
    fl_video *video = span->video;
    for (;;) {
        fl_decoded decoded;
        fl_status status = video->module->receive(video->container, &decoded, error);
        if (status == FL_OK)
            return admit(span, &decoded, error);
        if (status != FL_NEED_INPUT)
            return status;
        if (video->playhead.is_drained)
            return FL_END;
        FL_TRY(feed(span, error));
    }
}

static fl_status advance_to(decode_span *span, int64_t frame, fl_error *error) {
    fl_status status = FL_OK;
    while (status == FL_OK && span->video->playhead.latest < frame)
        status = advance(span, error);
    return status == FL_END ? FL_OK : status;
}

/* Decodes up to `frame`, and leaves it first among the held frames. If the decoder never outputs
 * that frame, the frame before it is left first. */
static fl_status reach(decode_span *span, int64_t frame, fl_error *error) {
    enum { MOST_B_FRAMES = 16 };
    fl_video *video = span->video;
    fl_playhead *head = &video->playhead;
    for (;;) {
        while (head->held_count > 1 && head->held[1].number <= frame)
            drop_first_frame(video);
        int64_t before = head->latest;
        if (before >= frame)
            return FL_OK;
        fl_status status = advance(span, error);
        if (status != FL_OK)
            return status == FL_END ? FL_OK : status;
        /* Frame numbers were skipped. Decode further: if a skipped frame comes out late, the PTS
         * are false, and admit() reports DISORDER. */
        if (!trusts_times(&video->timeline) && head->latest > before + 1 &&
            head->latest != video->timeline.packets[head->key].frame)
            FL_TRY(advance_to(span, head->latest + MOST_B_FRAMES, error));
    }
}

/* Returns true if the decoder ran out of frames shortly before the expected end. In AVI a few
 * packets may hold no frame, which only decoding reveals. The last frame then stands in for the
 * missing frames. */
static bool has_run_out(const fl_video *video, int64_t frame) {
    int64_t count = video->timeline.frame_count, latest = video->playhead.latest;
    return video->timeline.is_counted && latest < frame && count - 1 - latest <= 2 + count / 10;
}

static fl_status find_frame(decode_span *span, int64_t frame, fl_picture *out, fl_error *error) {
    fl_video *video = span->video;
    const fl_playhead *head = &video->playhead;
    span->trouble = UNDECODABLE;
    FL_TRY(reach(span, frame, error));
    if (head->held_count == 0 || (!head->has_shown_key && head->key > video->timeline.first_key) ||
        (head->held[0].number != frame && !has_run_out(video, frame)))
        return FL_FAIL(error, FL_ERROR_DATA, "the video is damaged: frame %lld cannot be decoded",
                       (long long)frame);
    span->trouble = OTHER_TROUBLE;
    return video->module->view(video->container, head->held[0].frame, out, error);
}

/* Decodes on until the span's reference frames have been output. A frame can depend on a frame that
 * is shown after it, whose damage is not reported until that later frame is output. */
static fl_status check_references(decode_span *span, fl_error *error) {
    const fl_timeline *timeline = &span->video->timeline;
    if (!trusts_times(timeline))
        return FL_OK;
    int64_t last = span->last_packet, latest = 0;
    for (int64_t i = fl_max(last - 2 * (int64_t)FL_LONGEST_DELAY, 0); i <= last; i++)
        latest = fl_max(latest, timeline->packets[i].frame);
    span->trouble = UNDECODABLE;
    return advance_to(span, span->is_followed ? latest : INT64_MAX, error);
}

static fl_status play_on(decode_span *span, fl_error *error) {
    const fl_frame_request *request = span->request;
    for (int64_t i = span->first; i < span->end; i++) {
        fl_picture picture;
        FL_TRY(find_frame(span, request->numbers[i], &picture, error));
        fl_image image = fl_image_from_picture(&picture, span->video->track.orientation);
        FL_TRY(request->take(request->context, i, &image, error));
    }
    return check_references(span, error);
}

static fl_status play_from(decode_span *span, int64_t key, fl_error *error) {
    span->trouble = OTHER_TROUBLE;
    FL_TRY(start_at(span->video, key, error));
    return play_on(span, error);
}

static bool is_undecodable(const decode_span *span, fl_status status) {
    return status == FL_ERROR_DATA && span->trouble == UNDECODABLE;
}

static fl_status play_span(decode_span *span, fl_error *error) {
    fl_video *video = span->video;
    const fl_playhead *head = &video->playhead;
    int64_t first = span->request->numbers[span->first];
    int64_t key = fl_timeline_key(&video->timeline, first);
    bool carries_on = head->is_live && head->held_count > 0 && head->held[0].number <= first &&
                      key <= head->next_packet;
    if (carries_on || span->is_followed) {
        fl_status status = carries_on ? play_on(span, error) : play_from(span, key, error);
        if (!is_undecodable(span, status))
            return status;
        span->is_followed = false;
    }
    for (int64_t distance = 1;; distance *= 2) {
        fl_status status = play_from(span, key, error);
        if (!is_undecodable(span, status) || head->has_shown_key ||
            key == video->timeline.first_key)
            return status;
        /* The packet is marked as a key frame but cannot be decoded by itself, as with gradual
         * intra refresh. Start again from further back. */
        key = fl_max(video->timeline.packets[fl_max(key - distance, 0)].key,
                     video->timeline.first_key);
    }
}

/* Returns the span that begins at index `first` of the request. */
static decode_span cut_span(fl_video *video, const fl_frame_request *request, int64_t first) {
    enum { PACKETS_WORTH_A_JUMP = 4 };
    const fl_timeline *timeline = &video->timeline;
    decode_span cut = {.video = video, .request = request, .first = first, .end = first};
    do {
        cut.last_packet =
            fl_max(cut.last_packet, timeline->frames[request->numbers[cut.end++]].packet);
    } while (cut.end < request->count && fl_timeline_key(timeline, request->numbers[cut.end]) <=
                                             cut.last_packet + PACKETS_WORTH_A_JUMP);
    cut.is_followed = request->followed_to > 0 && cut.end == request->count;
    return cut;
}

fl_status fl_video_play(fl_video *video, const fl_frame_request *request, fl_error *error) {
    for (int64_t first = 0; first < request->count;) {
        decode_span span = cut_span(video, request, first);
        fl_status status = play_span(&span, error);
        first = span.end;
        if (status != FL_OK || (trusts_times(&video->timeline) && !span.is_followed))
            fl_video_stop(video);
        if (status == FL_ERROR_DATA && span.trouble == DISORDER && !video->timeline.is_counted) {
            video->timeline.is_counted = true;
            first = 0;
        } else {
            FL_TRY(status);
        }
    }
    return FL_OK;
}

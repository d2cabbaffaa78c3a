/* A video's timeline: its serialised form, the clips that are chosen from it, and the scan that
 * writes it. A stand-in takes FFmpeg's place, and gives the scan the packets of the input. */
#include "support.h"
#include "targets.h"
#include "video/clips.h"
#include "video/video.h"

static void check_frames(const fl_timeline *timeline) {
    REQUIRE(timeline->frame_count > 0 && timeline->delay <= FL_LONGEST_DELAY);
    int64_t shown = 0;
    for (int64_t i = 0; i < timeline->packet_count; i++)
        shown += timeline->packets[i].frame >= 0;
    REQUIRE(shown == timeline->frame_count);
    for (int64_t i = 0; i < timeline->frame_count; i++) {
        fl_timed_frame frame = timeline->frames[i];
        REQUIRE(timeline->packets[frame.packet].frame == i);
        REQUIRE(!timeline->packets[frame.packet].packet.is_hidden);
        REQUIRE(frame.time <= timeline->end);
        REQUIRE(i == 0 || timeline->frames[i - 1].time <= frame.time);
        int64_t key = fl_timeline_key(timeline, i);
        REQUIRE(key >= timeline->first_key && key <= frame.packet);
        REQUIRE(key == timeline->first_key || timeline->packets[key].packet.is_key);
    }
}

static void check_clip(const fl_timeline *timeline, fl_random *random) {
    static const double rates[] = {0, 1e-9, 0.5, 29.97, 100000};
    fl_clip_rule rule = {.frames = 1 + fl_random_below(random, 8),
                         .frame_step = 1 + fl_random_below(random, 4),
                         .fps = rates[fl_random_below(random, FL_COUNT(rates))],
                         .clips = (fl_clips)fl_random_below(random, FL_CLIPS_ALL + 1)};
    int64_t count = fl_clips_count(&rule, timeline);
    REQUIRE(count >= 1);
    fl_clip clip = fl_clip_choose(&rule, timeline, (uint64_t)fl_random_below(random, count));
    for (int64_t i = 0, before = 0; i < rule.frames; i++) {
        int64_t frame = fl_clip_frame(&rule, timeline, clip, i);
        REQUIRE(frame >= before && frame < timeline->frame_count);
        before = frame;
    }
}

/* A packet's size stands for its data. It is the packet's order, and an odd size means damage. */
static struct {
    const fl_timeline *source;
    fl_video_track track;
    int64_t next;
    fl_packet packet;
    int64_t label; /* The label of the frame in the decoder, or -1. */
} stand_in;

static fl_status open_file(fl_video_host *host, fl_container **out, fl_video_track *track,
                           fl_error *error) {
    stand_in.next = 0;
    *track = stand_in.track;
    return FL_OK;
}

static void close_file(fl_container *container) {}

static fl_status next_packet(fl_container *container, bool will_decode, fl_packet *out,
                             fl_error *error) {
    if (stand_in.next == stand_in.source->packet_count)
        return FL_END;
    *out = stand_in.packet = stand_in.source->packets[stand_in.next++].packet;
    return FL_OK;
}

static fl_status read_order(fl_container *container, int64_t *out, fl_error *error) {
    REQUIRE(stand_in.track.has_order);
    *out = stand_in.packet.size;
    return FL_OK;
}

static fl_status start_decoder(fl_container *container, int delay, bool shows_incomplete,
                               fl_error *error) {
    return FL_OK;
}

static fl_status send_packet(fl_container *container, int64_t label, bool may_skip,
                             fl_error *error) {
    stand_in.label = label;
    return FL_OK;
}

static fl_status drain(fl_container *container, fl_error *error) { return FL_OK; }

static fl_status receive(fl_container *container, fl_decoded *out, fl_error *error) {
    *out = (fl_decoded){.label = stand_in.label, .is_damaged = stand_in.packet.size % 2};
    stand_in.label = -1;
    return out->label < 0 ? FL_NEED_INPUT : FL_OK;
}

static void release(fl_frame *frame) {}

static void check_scan(const fl_timeline *source, fl_random *random) {
    static const fl_video_module module = {
        .open = open_file,
        .close = close_file,
        .next_packet = next_packet,
        .read_order = read_order,
        .start_decoder = start_decoder,
        .send = send_packet,
        .drain = drain,
        .receive = receive,
        .release = release,
    };
    uint64_t bits = fl_random_bits(random);
    stand_in.source = source;
    stand_in.track = (fl_video_track){.tick = {1, bits & 1 ? 90000 : 25},
                                      .has_times = bits & 6,
                                      .has_order = bits & 24,
                                      .skips_data = bits & 32};
    fl_vector stored = {0};
    OK(fl_video_scan(&(fl_video){.module = &module}, &stored, &last_error));
    fl_timeline timeline = {0};
    if (fl_timeline_read(&stored, &timeline, NULL) == FL_OK)
        check_frames(&timeline);
    REQUIRE(timeline.packet_count == source->packet_count);
    fl_timeline_free(&timeline);
    fl_vector_free(&stored);
}

void fuzz_timeline(fl_bytes input) {
    fl_vector stored = {0};
    fl_vector_add(&stored, input.data, input.size);
    fl_timeline timeline = {0};
    if (input.size > 0 && fl_timeline_read(&stored, &timeline, NULL) == FL_OK) {
        fl_random random = {fl_hash_bytes(0, input.data, input.size)};
        check_frames(&timeline);
        for (int i = 0; i < 8; i++)
            check_clip(&timeline, &random);
        check_scan(&timeline, &random);
    }
    fl_timeline_free(&timeline);
    fl_vector_free(&stored);
}

/* The seeds are in decoding order. Each letter is a packet's place when shown, and a key frame is
 * in upper case. They are closed, open, cut, joined and falsely timed videos. */
void seed_timeline(fuzz_target *add) {
    static const char *const orders[] = {"AbcDef", "AdbcEhfg", "AdbcGefjhi", "CabfdeIgh",
                                         "baEcdf", "AcbAcb",   "AdbcdefJhi"};
    for (size_t way = 0; way < 8 * FL_COUNT(orders); way++) {
        fl_vector stored = {0};
        fl_timeline_write_track(&(fl_video_track){.tick = {1, 90000}, .has_times = way & 1},
                                way & 2, &stored);
        fl_packet last = {0};
        const char *order = orders[way / 8];
        for (int64_t i = 0; order[i]; i++) {
            int place = (order[i] | 0x20) - 'a';
            fl_packet packet = {.pts = 3600 * (int64_t)place,
                                .dts = 3600 * (i - 1),
                                .duration = 3600,
                                .size = 2 * place,
                                .is_key = order[i] < 'a',
                                .is_hidden = way & 4 && place < 2};
            fl_timeline_write_packet(&packet, &last, &stored);
        }
        add((fl_bytes){stored.data, stored.size});
        fl_vector_free(&stored);
    }
}

#include "order/world_spans.h"

#include <stdlib.h>

#include "order/split.h"

/* Both tables have lanes + 1 entries for each source. */
typedef struct fl_leftover {
    int64_t *unread_before; /* rows, in the source's earlier lanes */
    int64_t *lane_rows;     /* read and unread */
    fl_schedule *schedule;  /* of the next stint */
} fl_leftover;

/* One stint's work on a mix of `rows` rows. */
typedef struct work {
    const fl_schedule *schedule;
    int64_t sources, rows;
    fl_stint stint;
} work;

/* `scratch` has room for four numbers a source, and is left with each one's unread rows. */
static void count_unread(fl_leftover *left, work done, int64_t *scratch) {
    int64_t lanes = done.stint.world_size, *read = scratch, *all = scratch + 2 * done.sources;
    bool is_limited = done.rows < fl_schedule_rows(done.schedule);
    for (int64_t lane = 0; lane < lanes; lane++) {
        int64_t length = fl_split_part(done.rows, lanes, lane).length;
        fl_schedule_progress(done.schedule, lane, done.stint.rows, read);
        if (is_limited)
            fl_schedule_progress(done.schedule, lane, length, all);
        for (int64_t source = 0; source < done.sources; source++) {
            int64_t at =
                source * (lanes + 1) + fl_schedule_source_lane(done.schedule, source, lane);
            left->lane_rows[at] =
                is_limited ? all[source] : fl_schedule_lane_rows(done.schedule, source, lane);
            left->unread_before[at + 1] = left->lane_rows[at] - read[source];
        }
    }
    for (int64_t source = 0; source < done.sources; source++) {
        int64_t *before = left->unread_before + source * (lanes + 1);
        for (int64_t lane = 0; lane < lanes; lane++)
            before[lane + 1] += before[lane];
        scratch[source] = before[lanes];
    }
}

static fl_status init_leftover(fl_leftover *left, work done, const double *weights,
                               int64_t next_world, fl_error *error) {
    size_t sources = (size_t)done.sources, entries = (size_t)done.stint.world_size + 1;
    left->unread_before = calloc(entries, sources * sizeof(int64_t));
    left->lane_rows = calloc(entries, sources * sizeof(int64_t));
    int64_t *scratch = calloc(4 * sources, sizeof *scratch);
    fl_status status =
        left->unread_before && left->lane_rows && scratch ? FL_OK : FL_OUT_OF_MEMORY(error);
    if (status == FL_OK) {
        count_unread(left, done, scratch);
        status = fl_schedule_create((fl_portions){done.sources, scratch, weights}, next_world, 0,
                                    &left->schedule, error);
    }
    free(scratch);
    return status;
}

fl_status fl_leftovers_init(fl_leftovers *leftovers, const fl_sequence *sequence,
                            const fl_stints *stints, fl_error *error) {
    const fl_outline *outline = sequence->outline;
    if (!fl_sequence_takes_turns(sequence, outline) || stints->count < 2)
        return FL_OK;
    leftovers->items = calloc((size_t)stints->count - 1, sizeof *leftovers->items);
    if (!leftovers->items)
        return FL_OUT_OF_MEMORY(error);
    leftovers->count = stints->count - 1;
    work done = {sequence->items[0].schedule, outline->portions.sources, outline->rows};
    for (int i = 0; i < leftovers->count; i++) {
        done.stint = stints->items[i];
        FL_TRY(init_leftover(&leftovers->items[i], done, outline->portions.weights,
                             stints->items[i + 1].world_size, error));
        done.schedule = leftovers->items[i].schedule;
        done.rows -= done.stint.world_size * done.stint.rows;
    }
    return FL_OK;
}

void fl_leftovers_free(fl_leftovers *leftovers) {
    for (int i = 0; i < leftovers->count; i++) {
        free(leftovers->items[i].unread_before);
        free(leftovers->items[i].lane_rows);
        fl_schedule_destroy(leftovers->items[i].schedule);
    }
    free(leftovers->items);
}

/* Where a position of a new world lies among `unread` rows. */
static int64_t place_among(int64_t unread, int64_t lanes, int64_t position) {
    return fl_split_part(unread, lanes, position % lanes).start + position / lanes;
}

typedef struct tracer {
    fl_receiver receiver;
    const fl_stints *stints;
    const fl_leftovers *leftovers;
    const fl_sequence *sequence;
    fl_pick *picks;
} tracer;

/* These two trace a streak of the last stint back to the first, as far as it stays in one lane. */

static fl_streak trace_rows(const tracer *tracer, fl_streak streak) {
    const fl_stints *stints = tracer->stints;
    int64_t unread = tracer->sequence->outline->rows;
    for (int i = 0; i < stints->count - 1; i++)
        unread -= stints->items[i].world_size * stints->items[i].rows;
    for (int i = stints->count - 2; i >= 0; i--) {
        // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): count is at most its length
        int64_t lanes = stints->items[i].world_size;
        int64_t place = place_among(unread, stints->items[i + 1].world_size, streak.position);
        int64_t lane = fl_split_owner(unread, lanes, place);
        fl_span rest = fl_split_part(unread, lanes, lane);
        streak.position = (stints->items[i].rows + place - rest.start) * lanes + lane;
        streak.count = fl_min(streak.count, rest.start + rest.length - place);
        unread += lanes * stints->items[i].rows;
    }
    return streak;
}

static fl_streak trace_source(const tracer *tracer, int64_t source, fl_streak streak) {
    const fl_stints *stints = tracer->stints;
    for (int i = stints->count - 2; i >= 0; i--) {
        const fl_leftover *left = &tracer->leftovers->items[i];
        int64_t lanes = stints->items[i].world_size, first = source * (lanes + 1);
        const int64_t *before = left->unread_before + first;
        int64_t place =
            place_among(before[lanes], stints->items[i + 1].world_size, streak.position);
        int64_t lane = fl_find_start(before, lanes, place), rest = before[lane + 1] - place;
        streak.position = (left->lane_rows[first + lane] - rest) * lanes + lane;
        streak.count = fl_min(streak.count, rest);
    }
    return streak;
}

static int64_t last_world(const fl_stints *stints) {
    return stints->items[stints->count - 1].world_size;
}

static void pick_source(const fl_receiver *receiver, int64_t source, fl_streak streak) {
    const tracer *self = (const tracer *)receiver;
    while (streak.count > 0) {
        fl_streak traced = trace_source(self, source, streak);
        fl_sequence_pick_part(self->sequence, source, traced, self->picks);
        fl_streak_cut(&streak, traced.count, last_world(self->stints));
    }
}

void fl_stints_pick(const fl_stints *stints, const fl_leftovers *leftovers,
                    const fl_sequence *sequence, fl_streak streak, fl_pick *picks) {
    tracer tracer = {{pick_source}, stints, leftovers, sequence, picks};
    if (leftovers->count > 0) {
        fl_schedule_deal(leftovers->items[leftovers->count - 1].schedule, streak, &tracer.receiver);
        return;
    }
    while (streak.count > 0) {
        fl_streak traced = trace_rows(&tracer, streak);
        fl_sequence_pick(sequence, traced, picks);
        fl_streak_cut(&streak, traced.count, last_world(stints));
    }
}

#include "order/world_spans.h"

#include <stdlib.h>

#include "order/phased/streams.h"
#include "order/split.h"

/* What one world span left unread of a mix. Both tables have lanes + 1 entries for each source. */
typedef struct fl_unread_span {
    int64_t *unread_before;      /* the unread rows in the source's earlier lanes */
    int64_t *lane_rows;          /* all the rows in this lane of the source, read or not */
    fl_schedule *schedule;       /* the schedule of the next world span */
    const fl_schedule *followed; /* the schedule of this world span */
} fl_unread_span;

/* One world span, with the schedule that it followed and the `rows` that were left when it
 * began. */
typedef struct work {
    const fl_schedule *schedule;
    int64_t sources, rows;
    fl_world_span world_span;
} work;

/* Fills in both tables of `left`. `scratch` needs four entries for each source. On return,
 * scratch[i] is the number of unread rows in source i. */
static void count_unread(fl_unread_span *left, work done, int64_t *scratch) {
    int64_t lanes = done.world_span.world_size, *read = scratch, *all = scratch + 2 * done.sources;
    bool is_limited = done.rows < fl_schedule_rows(done.schedule);
    for (int64_t lane = 0; lane < lanes; lane++) {
        int64_t length = fl_split_part(done.rows, lanes, lane).length;
        fl_schedule_progress(done.schedule, lane, done.world_span.rows, read);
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

static fl_status init_unread_span(fl_unread_span *left, work done, const double *weights,
                                  int64_t next_world_size, fl_error *error) {
    size_t sources = (size_t)done.sources, entries = (size_t)done.world_span.world_size + 1;
    left->followed = done.schedule;
    left->unread_before = calloc(entries, sources * sizeof(int64_t));
    left->lane_rows = calloc(entries, sources * sizeof(int64_t));
    int64_t *scratch = calloc(4 * sources, sizeof *scratch);
    fl_status status =
        left->unread_before && left->lane_rows && scratch ? FL_OK : FL_OUT_OF_MEMORY(error);
    if (status == FL_OK) {
        count_unread(left, done, scratch);
        fl_portions portions = {.sources = done.sources, .counts = scratch, .weights = weights};
        status = fl_schedule_create(portions, next_world_size, 0, &left->schedule, error);
    }
    free(scratch);
    return status;
}

fl_status fl_unread_rows_init(fl_unread_rows *unread_rows, const fl_sequence *sequence,
                              const fl_world_spans *world_spans, fl_error *error) {
    const fl_shuffle_tree *tree = sequence->tree;
    if (!fl_sequence_takes_turns(sequence, tree) || world_spans->count < 2)
        return FL_OK;
    if (tree->phases)
        return fl_streams_create(sequence, world_spans, &unread_rows->streams, error);
    unread_rows->items = calloc((size_t)world_spans->count - 1, sizeof *unread_rows->items);
    if (!unread_rows->items)
        return FL_OUT_OF_MEMORY(error);
    unread_rows->count = world_spans->count - 1;
    work done = {.schedule = sequence->items[0].schedule,
                 .sources = tree->portions.sources,
                 .rows = tree->rows};
    for (int i = 0; i < unread_rows->count; i++) {
        done.world_span = world_spans->items[i];
        FL_TRY(init_unread_span(&unread_rows->items[i], done, tree->portions.weights,
                                world_spans->items[i + 1].world_size, error));
        done.schedule = unread_rows->items[i].schedule;
        done.rows -= done.world_span.world_size * done.world_span.rows;
    }
    return FL_OK;
}

void fl_unread_rows_free(fl_unread_rows *unread_rows) {
    for (int i = 0; i < unread_rows->count; i++) {
        free(unread_rows->items[i].unread_before);
        free(unread_rows->items[i].lane_rows);
        fl_schedule_destroy(unread_rows->items[i].schedule);
    }
    free(unread_rows->items);
    fl_streams_destroy(unread_rows->streams);
}

/* Converts a position in a new world span to an offset among the `unread` rows, laid end to end. */
static int64_t place_among(int64_t unread, int64_t lanes, int64_t position) {
    return fl_split_part(unread, lanes, position % lanes).start + position / lanes;
}

typedef struct tracer {
    fl_receiver receiver;
    const fl_world_spans *world_spans;
    const fl_unread_rows *unread_rows;
    const fl_sequence *sequence;
    fl_pick *picks;
} tracer;

/* Each source numbers its lanes from a different lane of the mix. This moves a place among a
 * source's unread rows so that, in both spans, the rows are counted from the mix's lane 0. A new
 * lane then takes over from the same old lanes in every source, which keeps aligned leaves aligned.
 */
static int64_t align_place(const fl_unread_span *left, const fl_world_span spans[2], int64_t source,
                           int64_t place) {
    const int64_t *before = left->unread_before + source * (spans[0].world_size + 1);
    int64_t unread = before[spans[0].world_size];
    int64_t old_lane = fl_schedule_source_lane(left->followed, source, 0);
    int64_t new_lane = fl_schedule_source_lane(left->schedule, source, 0);
    place += before[old_lane] - fl_split_part(unread, spans[1].world_size, new_lane).start;
    return (place + unread) % unread;
}

/* These two functions map a run of positions in the last world span back to the first span. They
 * shorten the run so that it stays within one lane of every span. trace_rows is for a dataset that
 * is not a mix, and trace_source is for one source of a mix. */

static fl_position_run trace_rows(const tracer *tracer, fl_position_run positions) {
    const fl_world_spans *world_spans = tracer->world_spans;
    int64_t unread = tracer->sequence->tree->rows;
    for (int i = 0; i < world_spans->count - 1; i++)
        unread -= world_spans->items[i].world_size * world_spans->items[i].rows;
    for (int i = world_spans->count - 2; i >= 0; i--) {
        // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): count is at most its length
        int64_t lanes = world_spans->items[i].world_size;
        int64_t place =
            place_among(unread, world_spans->items[i + 1].world_size, positions.position);
        int64_t lane = fl_split_owner(unread, lanes, place);
        fl_span rest = fl_split_part(unread, lanes, lane);
        positions.position = (world_spans->items[i].rows + place - rest.start) * lanes + lane;
        positions.count = fl_min(positions.count, rest.start + rest.length - place);
        unread += lanes * world_spans->items[i].rows;
    }
    return positions;
}

static fl_position_run trace_source(const tracer *tracer, int64_t source,
                                    fl_position_run positions) {
    const fl_world_spans *world_spans = tracer->world_spans;
    for (int i = world_spans->count - 2; i >= 0; i--) {
        const fl_unread_span *left = &tracer->unread_rows->items[i];
        int64_t lanes = world_spans->items[i].world_size, first = source * (lanes + 1);
        const int64_t *before = left->unread_before + first;
        int64_t place =
            place_among(before[lanes], world_spans->items[i + 1].world_size, positions.position);
        if (fl_shuffle_tree_is_revised(tracer->sequence->tree))
            place = align_place(left, &world_spans->items[i], source, place);
        int64_t lane = fl_find_start(before, lanes, place), rest = before[lane + 1] - place;
        positions.position = (left->lane_rows[first + lane] - rest) * lanes + lane;
        positions.count = fl_min(positions.count, rest);
    }
    return positions;
}

static int64_t last_world_size(const fl_world_spans *world_spans) {
    return world_spans->items[world_spans->count - 1].world_size;
}

static void pick_source(const fl_receiver *receiver, int64_t source, fl_position_run positions) {
    const tracer *self = (const tracer *)receiver;
    while (positions.count > 0) {
        fl_position_run traced = trace_source(self, source, positions);
        fl_sequence_pick_part(self->sequence, source, traced, self->picks);
        fl_position_run_cut(&positions, traced.count, last_world_size(self->world_spans));
    }
}

void fl_world_spans_pick(const fl_world_spans *world_spans, const fl_unread_rows *unread_rows,
                         const fl_sequence *sequence, fl_position_run positions, fl_pick *picks) {
    tracer tracer = {.receiver = {pick_source},
                     .world_spans = world_spans,
                     .unread_rows = unread_rows,
                     .sequence = sequence,
                     .picks = picks};
    if (unread_rows->streams) {
        fl_streams_pick(unread_rows->streams, positions, picks);
        return;
    }
    if (unread_rows->count > 0) {
        fl_schedule_deal(unread_rows->items[unread_rows->count - 1].schedule, positions,
                         &tracer.receiver);
        return;
    }
    while (positions.count > 0) {
        fl_position_run traced = trace_rows(&tracer, positions);
        fl_sequence_pick(sequence, traced, picks);
        fl_position_run_cut(&positions, traced.count, last_world_size(world_spans));
    }
}

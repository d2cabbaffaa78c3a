#include "order/phased/streams.h"

#include <stdlib.h>
#include <string.h>

struct fl_streams {
    const fl_sequence *sequence;
    const fl_world_spans *world_spans;
    int64_t sources;
    /* For each span and source, the rows that the source had given when the span began. */
    int64_t *given;
    fl_timetable *timetable; /* of the last span */
    int64_t first_row;       /* of the last span */
};

static int64_t *given_before(const fl_streams *self, int span) {
    return self->given + span * self->sources;
}

static int64_t lanes_of(const fl_streams *self, int span) {
    return self->world_spans->items[span].world_size;
}

static fl_status build(fl_streams *self, fl_error *error) {
    const fl_shuffle_tree *tree = self->sequence->tree;
    const fl_timetable *followed = self->sequence->items[0].timetable;
    for (int span = 1; span < self->world_spans->count; span++) {
        int64_t rows = fl_world_span_rows(self->world_spans->items[span - 1]);
        memcpy(given_before(self, span), given_before(self, span - 1),
               (size_t)self->sources * sizeof *self->given);
        FL_TRY(fl_timetable_count(followed, rows, given_before(self, span), error));

        self->first_row += rows;
        fl_span range = {self->first_row, span == self->world_spans->count - 1
                                              ? tree->rows - self->first_row
                                              : fl_world_span_rows(self->world_spans->items[span])};
        fl_timetable_destroy(self->timetable);
        self->timetable = NULL;
        FL_TRY(fl_timetable_create(tree->phases, range, lanes_of(self, span), 0, &self->timetable,
                                   error));
        followed = self->timetable;
    }
    return FL_OK;
}

fl_status fl_streams_create(const fl_sequence *sequence, const fl_world_spans *world_spans,
                            fl_streams **out, fl_error *error) {
    fl_streams *self = malloc(sizeof *self);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    int64_t sources = sequence->tree->phases->sources;
    *self = (fl_streams){.sequence = sequence,
                         .world_spans = world_spans,
                         .sources = sources,
                         .given = calloc((size_t)(world_spans->count * sources), sizeof(int64_t))};
    fl_status status = self->given ? build(self, error) : FL_OUT_OF_MEMORY(error);
    if (status == FL_OK)
        *out = self;
    else
        fl_streams_destroy(self);
    return status;
}

void fl_streams_destroy(fl_streams *streams) {
    if (!streams)
        return;
    fl_timetable_destroy(streams->timetable);
    free(streams->given);
    free(streams);
}

fl_status fl_streams_count(const fl_streams *streams, int64_t rows, int64_t *given,
                           fl_error *error) {
    const int64_t *before = given_before(streams, streams->world_spans->count - 1);
    for (int64_t i = 0; i < streams->sources; i++)
        given[i] += before[i];
    return fl_timetable_count(streams->timetable, rows - streams->first_row, given, error);
}

/* Takes positions among `rows` rows that are dealt to `lanes` lanes, and returns the positions that
 * they had in `old_lanes` lanes. It shortens the run so that it stays in one lane of each. */
static fl_position_run move_to_old_lanes(fl_position_run positions, int64_t rows, int64_t lanes,
                                         int64_t old_lanes) {
    fl_span share = fl_split_part(rows, lanes, positions.position % lanes);
    int64_t place = share.start + positions.position / lanes;
    int64_t old_lane = fl_split_owner(rows, old_lanes, place);
    fl_span old_share = fl_split_part(rows, old_lanes, old_lane);
    int64_t end = fl_min(share.start + share.length, old_share.start + old_share.length);
    positions.position = (place - old_share.start) * old_lanes + old_lane;
    positions.count = fl_min(positions.count, end - place);
    return positions;
}

/* Maps positions in a source's stream for the last span to those that the same rows have in its
 * stream for the first span. It may shorten the run. */
static fl_position_run trace(const fl_streams *self, int64_t source, fl_position_run positions) {
    int64_t pass_rows = self->sequence->tree->parts[source].rows;
    for (int span = self->world_spans->count - 1; span > 0; span--) {
        int64_t given = given_before(self, span)[source];
        int64_t unfinished = fl_round_up(given, pass_rows) - given;
        if (positions.position >= unfinished) {
            int64_t pass_start = (given + positions.position) / pass_rows * pass_rows;
            positions.position += given - pass_start;
            positions =
                move_to_old_lanes(positions, pass_rows, lanes_of(self, span), lanes_of(self, 0));
            positions.position += pass_start;
            break;
        }
        positions = move_to_old_lanes(positions, unfinished, lanes_of(self, span),
                                      lanes_of(self, span - 1));
        positions.position += given - given_before(self, span - 1)[source];
    }
    return positions;
}

typedef struct picker {
    fl_receiver receiver;
    const fl_streams *streams;
    fl_pick *picks;
} picker;

static void pick_source(const fl_receiver *receiver, int64_t source, fl_position_run positions) {
    const picker *self = (const picker *)receiver;
    const fl_streams *streams = self->streams;
    int64_t lanes = lanes_of(streams, streams->world_spans->count - 1);
    while (positions.count > 0) {
        fl_position_run traced = trace(streams, source, positions);
        fl_sequence_pick_part(streams->sequence, source, traced, self->picks);
        fl_position_run_cut(&positions, traced.count, lanes);
    }
}

void fl_streams_pick(const fl_streams *streams, fl_position_run positions, fl_pick *picks) {
    picker picker = {{pick_source}, streams, picks};
    fl_timetable_deal(streams->timetable, positions, &picker.receiver);
}

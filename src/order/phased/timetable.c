/* Each phase has a schedule with one lane, whose rows are turns. That schedule is far longer than
 * any mix, so it does not depend on when the phase ends. The phase enters it at a random turn, so
 * that rounding favours no source over many short phases. */
#include "order/phased/timetable.h"

#include <math.h>
#include <stdlib.h>

#include "base/hash.h"

enum { SCHEDULE_BITS = 60, ENTRY_BITS = 50 };

typedef struct phase {
    fl_schedule *schedule;
    int64_t entry; /* the schedule's turn at which the phase begins */
} phase;

struct fl_timetable {
    int64_t count, sources, lanes;
    phase *phases;
    int64_t *first_turns; /* of each phase, and then INT64_MAX */
    /* For each phase and source, what to add to a count of the source's turns in the phase's
     * schedule, to count its turns in the whole timetable. */
    int64_t *offsets;
};

/* Sets given[i] to the turns that source i has had before `turn`, which lies in this phase or at
 * its end. `given` needs two entries for each source. */
static void count_turns(const fl_timetable *self, int64_t number, int64_t turn, int64_t *given) {
    const phase *current = &self->phases[number];
    fl_schedule_progress(current->schedule, 0, current->entry + turn - self->first_turns[number],
                         given);
    for (int64_t i = 0; i < self->sources; i++)
        given[i] += self->offsets[number * self->sources + i];
}

static int64_t phase_of_turn(const fl_timetable *self, int64_t turn) {
    return fl_find_start(self->first_turns, self->count, turn);
}

/* `counts` is scratch space. */
static fl_status create_schedule(const double *weights, int64_t sources, int64_t *counts,
                                 fl_schedule **out, fl_error *error) {
    double total = 0;
    for (int64_t i = 0; i < sources; i++)
        total += weights[i];
    for (int64_t i = 0; i < sources; i++)
        counts[i] = (int64_t)ceil(ldexp(weights[i] / total, SCHEDULE_BITS));
    return fl_schedule_create((fl_portions){.sources = sources, .counts = counts}, 1, 0, out,
                              error);
}

/* Sets a phase's offsets, so that each source's count of turns continues from the phase before. */
static void set_offsets(fl_timetable *self, int64_t number, int64_t *scratch) {
    int64_t *offsets = self->offsets + number * self->sources;
    count_turns(self, number, self->first_turns[number], scratch);
    for (int64_t i = 0; i < self->sources; i++)
        offsets[i] = -scratch[i];
    if (number == 0)
        return;
    count_turns(self, number - 1, self->first_turns[number], scratch);
    for (int64_t i = 0; i < self->sources; i++)
        offsets[i] += scratch[i];
}

static fl_status build(fl_timetable *self, const fl_phases *phases, int64_t first_row, uint64_t key,
                       int64_t *scratch, fl_error *error) {
    for (int64_t i = 0, number = fl_phase_at(phases, first_row); i < self->count; i++, number++) {
        int64_t start = fl_max(phases->starts[number], first_row);
        self->first_turns[i] = fl_divide_up(start - first_row, self->lanes);
        self->phases[i].entry = (int64_t)(fl_scramble(key + (uint64_t)start) >> (64 - ENTRY_BITS));
        FL_TRY(create_schedule(fl_weights_of_phase(phases, number), self->sources, scratch,
                               &self->phases[i].schedule, error));
        set_offsets(self, i, scratch);
    }
    self->first_turns[self->count] = INT64_MAX;
    return FL_OK;
}

fl_status fl_timetable_create(const fl_phases *phases, fl_span rows, int64_t lanes, uint64_t key,
                              fl_timetable **out, fl_error *error) {
    fl_timetable *self = malloc(sizeof *self);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    int64_t count =
        fl_phase_at(phases, rows.start + rows.length) - fl_phase_at(phases, rows.start) + 1;
    *self = (fl_timetable){.count = count,
                           .sources = phases->sources,
                           .lanes = lanes,
                           .phases = calloc((size_t)count, sizeof(phase)),
                           .first_turns = calloc((size_t)count + 1, sizeof(int64_t)),
                           .offsets = calloc((size_t)(count * phases->sources), sizeof(int64_t))};
    int64_t *scratch = calloc(2 * (size_t)phases->sources, sizeof *scratch);
    fl_status status = self->phases && self->first_turns && self->offsets && scratch
                           ? build(self, phases, rows.start, key, scratch, error)
                           : FL_OUT_OF_MEMORY(error);
    free(scratch);
    if (status == FL_OK)
        *out = self;
    else
        fl_timetable_destroy(self);
    return status;
}

void fl_timetable_destroy(fl_timetable *timetable) {
    if (!timetable)
        return;
    for (int64_t i = 0; timetable->phases && i < timetable->count; i++)
        fl_schedule_destroy(timetable->phases[i].schedule);
    free(timetable->phases);
    free(timetable->first_turns);
    free(timetable->offsets);
    free(timetable);
}

/* Converts the turns that a phase's schedule deals into positions of one lane. */
typedef struct relay {
    fl_receiver receiver;
    const fl_receiver *next;
    const int64_t *offsets;
    int64_t lane, lanes;
} relay;

static void pass_on(const fl_receiver *receiver, int64_t source, fl_position_run turns) {
    const relay *self = (const relay *)receiver;
    turns.position = (turns.position + self->offsets[source]) * self->lanes + self->lane;
    self->next->receive(self->next, source, turns);
}

void fl_timetable_deal(const fl_timetable *timetable, fl_position_run positions,
                       const fl_receiver *receiver) {
    int64_t lanes = timetable->lanes;
    relay relay = {{pass_on}, receiver, .lane = positions.position % lanes, .lanes = lanes};
    while (positions.count > 0) {
        int64_t turn = positions.position / lanes, number = phase_of_turn(timetable, turn);
        const phase *current = &timetable->phases[number];
        fl_position_run turns =
            fl_position_run_cut(&positions, timetable->first_turns[number + 1] - turn, lanes);
        turns.position = current->entry + turn - timetable->first_turns[number];
        relay.offsets = timetable->offsets + number * timetable->sources;
        fl_schedule_deal(current->schedule, turns, &relay.receiver);
    }
}

fl_status fl_timetable_count(const fl_timetable *timetable, int64_t rows, int64_t *given,
                             fl_error *error) {
    int64_t sources = timetable->sources, lanes = timetable->lanes, turn = rows / lanes;
    int64_t *before = calloc(4 * (size_t)sources, sizeof *before);
    if (!before)
        return FL_OUT_OF_MEMORY(error);
    /* The rows may end part of the way through a turn. */
    int64_t *after = before + 2 * sources, number = phase_of_turn(timetable, turn);
    count_turns(timetable, number, turn, before);
    count_turns(timetable, number, turn + 1, after);
    for (int64_t i = 0; i < sources; i++)
        given[i] += before[i] * lanes + (after[i] - before[i]) * (rows % lanes);
    free(before);
    return FL_OK;
}

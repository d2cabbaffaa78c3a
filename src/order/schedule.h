/* Whose turn it is in a mix: the source of each position, found without walking up to it.
 *
 * The sources are the leaves of a Huffman tree on their weights. Each fork sends a rounded share of
 * its first n rows to one side, so it is off by less than a row in any stretch, and the forks above
 * a source add up to less than 3.4. When a source ends, the shares of the forks above it change.
 *
 * Positions are dealt to the lanes in turn, position p to lane p % lanes. Each lane has the shares
 * by itself, and the positions that it takes from a source are one lane of that source. Lanes round
 * at different points, so that together they have the shares too, but for chance. */
#pragma once

#include "base/error.h"
#include "order/position_run.h"

/* Source i gives counts[i] rows, which may be none, at a rate of weights[i] while it lasts. Without
 * weights, the rates are such that all end together. */
typedef struct fl_portions {
    int64_t sources;
    const int64_t *counts;
    const double *weights;
} fl_portions;

/* Immutable. */
typedef struct fl_schedule fl_schedule;

/* Is given the positions that one source fills, as that source counts them. */
typedef struct fl_receiver {
    void (*receive)(const struct fl_receiver *self, int64_t source, fl_position_run positions);
} fl_receiver;

/* A `key` other than 0 varies where the forks round. */
FL_CHECKED fl_status fl_schedule_create(fl_portions portions, int64_t lanes, uint64_t key,
                                        fl_schedule **out, fl_error *error);
void fl_schedule_destroy(fl_schedule *schedule);

/* Over all positions, each of each source's comes once. */
void fl_schedule_deal(const fl_schedule *schedule, fl_position_run positions,
                      const fl_receiver *receiver);
/* How many of a lane's first `rows` rows each source gives. `given` needs room for twice the
 * sources. */
void fl_schedule_progress(const fl_schedule *schedule, int64_t lane, int64_t rows, int64_t *given);
/* The same for all of the lane's rows, which is much quicker. */
int64_t fl_schedule_lane_rows(const fl_schedule *schedule, int64_t source, int64_t lane);
int64_t fl_schedule_rows(const fl_schedule *schedule);
/* Which of a source's lanes feeds this lane. */
int64_t fl_schedule_source_lane(const fl_schedule *schedule, int64_t source, int64_t lane);

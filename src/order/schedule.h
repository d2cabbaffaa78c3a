/* Whose turn it is in a mix: the source of each position, found without walking up to it.
 *
 * The sources are the leaves of a Huffman tree on their weights. Each fork sends a rounded share of
 * its first n rows to one side, so it is off by less than a row in any stretch, and the forks above
 * a source add up to less than 3.4. When a source ends, the shares of the forks above it change.
 *
 * Positions can be dealt to several lanes in turn, position p to lane p % lanes. Each lane then has
 * the shares by itself, and the positions that it takes from a source are one lane of that source.
 * Lanes round at different points, so a rare source does not come to all of them at once. */
#pragma once

#include "base/error.h"

/* Immutable. */
typedef struct fl_schedule fl_schedule;

typedef struct fl_turn {
    int64_t source, position;
} fl_turn;

/* Source i gives counts[i] rows, which may be none, at a rate of weights[i] while it lasts. Without
 * weights, the rates are such that all end together. */
FL_CHECKED fl_status fl_schedule_create(const int64_t *counts, const double *weights,
                                        int64_t sources, fl_schedule **out, fl_error *error);
/* The same weights, if there were any, with other counts. */
FL_CHECKED fl_status fl_schedule_with_counts(const fl_schedule *schedule, const int64_t *counts,
                                             fl_schedule **out, fl_error *error);
void fl_schedule_destroy(fl_schedule *schedule);

int64_t fl_schedule_sources(const fl_schedule *schedule);
int64_t fl_schedule_count(const fl_schedule *schedule, int64_t source);

/* Over all positions, each of each source's comes once. */
fl_turn fl_schedule_turn(const fl_schedule *schedule, int64_t lanes, int64_t position);
/* How many rows each source has given to the lane of `position` before it. That may be the position
 * just past the lane's last. `rows` needs room for twice the sources. */
void fl_schedule_progress(const fl_schedule *schedule, int64_t lanes, int64_t position,
                          int64_t *rows);
/* Which of a source's lanes feeds this lane. */
int64_t fl_schedule_source_lane(const fl_schedule *schedule, int64_t source, int64_t lanes,
                                int64_t lane);

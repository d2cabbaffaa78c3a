/* A schedule decides whose turn it is in a mix. It finds the source of any position without walking
 * through the earlier positions, in time proportional to that source's depth in a tree.
 *
 * The sources are the leaves of a Huffman tree on their weights. Each inner node, or fork, sends a
 * rounded share of its first n rows to one side. A fork is therefore off by less than one row over
 * any range of positions, and the errors of all the forks above a source add up to less than 3.4
 * rows. When a source runs out, the shares of the forks above it change.
 *
 * Positions are dealt to lanes in turn, so position p belongs to lane p % lanes. Each lane by
 * itself has the right proportions, and the positions that it takes from a source form one lane of
 * that source. Different lanes round at different points, so all the lanes together also have the
 * right proportions, apart from chance. */
#pragma once

#include "base/error.h"
#include "order/position_run.h"

/* What each source contributes to a mix. Source i gives counts[i] rows, which may be 0, at a rate
 * of weights[i] until it runs out. If `weights` is NULL, the rates are such that all the sources
 * end together. */
typedef struct fl_portions {
    int64_t sources;
    const int64_t *counts;
    const double *weights;
} fl_portions;

/* A schedule is immutable, so any number of threads may read it. */
typedef struct fl_schedule fl_schedule;

/* A callback for fl_schedule_deal. It receives the slots that one source fills, with positions that
 * are counted within that source. */
typedef struct fl_receiver {
    void (*receive)(const struct fl_receiver *self, int64_t source, fl_position_run positions);
} fl_receiver;

/* Builds a schedule, which keeps no pointer into `portions`. A `key` other than 0 randomises the
 * points at which the forks round. */
FL_CHECKED fl_status fl_schedule_create(fl_portions portions, int64_t lanes, uint64_t key,
                                        fl_schedule **out, fl_error *error);
void fl_schedule_destroy(fl_schedule *schedule);

/* Splits a run of positions by source, and calls the receiver once for each source that has any.
 * Over the whole schedule, every position of every source is dealt exactly once. */
void fl_schedule_deal(const fl_schedule *schedule, fl_position_run positions,
                      const fl_receiver *receiver);
/* Sets given[i] to how many of a lane's first `rows` rows come from source i. `given` is also used
 * as scratch space, and needs two entries for each source. */
void fl_schedule_progress(const fl_schedule *schedule, int64_t lane, int64_t rows, int64_t *given);
/* Returns how many rows a source gives to a lane in all. This takes constant time, unlike
 * fl_schedule_progress. */
int64_t fl_schedule_lane_rows(const fl_schedule *schedule, int64_t source, int64_t lane);
/* Returns the total number of rows in the mix. */
int64_t fl_schedule_rows(const fl_schedule *schedule);
/* Returns which of the source's own lanes feeds `lane` of the mix. */
int64_t fl_schedule_source_lane(const fl_schedule *schedule, int64_t source, int64_t lane);

/* Which rows a rank gets at each step. Pure arithmetic: ranks agree without talking, and any step
 * of any epoch can be found without walking through those before it. */
#pragma once

#include "order/world_spans.h"

typedef enum fl_tail { FL_TAIL_SPREAD, FL_TAIL_DROP, FL_TAIL_PAD } fl_tail;

typedef struct fl_order {
    const fl_shuffle_tree *tree; /* borrowed */
    int64_t first_row, rows;     /* all of its rows, unless there is no shuffle */
    fl_shuffle shuffle;          /* never FL_SHUFFLE_AUTO */
    uint64_t seed;
    int64_t batch_size, rank, world_size;
    fl_tail tail;
    int64_t window; /* in rows, if there are blocks */
} fl_order;

/* How far an epoch has come, over all ranks. */
typedef struct fl_position {
    int64_t epoch;
    int64_t rows;
    fl_world_spans world_spans; /* with lanes, what is unread depends on the world sizes so far */
} fl_position;

/* Without a shuffle too, ranks must not all read every block. */
static inline bool fl_order_has_lanes(const fl_order *order) {
    return fl_shuffle_has_lanes(order->shuffle) ||
           (order->shuffle == FL_SHUFFLE_NONE && order->window > 0);
}

/* The steps in a whole epoch. */
FL_CHECKED fl_status fl_order_steps(const fl_order *order, int64_t *out, fl_error *error);

/* One rank's steps from a position to the end of that epoch. Immutable and counted. */
typedef struct fl_epoch fl_epoch;

FL_CHECKED fl_status fl_epoch_create(const fl_order *order, const fl_position *from, fl_epoch **out,
                                     fl_error *error);
/* The whole of the epoch after this one. */
FL_CHECKED fl_status fl_epoch_following(const fl_epoch *epoch, fl_epoch **out, fl_error *error);
fl_epoch *fl_epoch_retain(fl_epoch *epoch);
void fl_epoch_release(fl_epoch *epoch);

int64_t fl_epoch_number(const fl_epoch *epoch);
int64_t fl_epoch_steps(const fl_epoch *epoch);
/* The rows in a step's batch, and how many of them, from the front, are not padding. */
int64_t fl_epoch_batch_rows(const fl_epoch *epoch, int64_t step);
int64_t fl_epoch_real_rows(const fl_epoch *epoch, int64_t step);
void fl_epoch_pick(const fl_epoch *epoch, int64_t step, fl_pick *picks);
/* A few of the same, the first, for a look ahead. Returns how many. */
int64_t fl_epoch_sample(const fl_epoch *epoch, int64_t step, int64_t most, fl_pick *picks);
/* The row to try after `bad` has failed. */
fl_pick fl_epoch_substitute(const fl_epoch *epoch, fl_pick bad);
/* Where all ranks are after `steps` steps. After the last, that is the start of the next epoch. */
void fl_epoch_position(const fl_epoch *epoch, int64_t steps, fl_position *out);

/* Which rows a rank gets at each step. Pure arithmetic: ranks agree without talking, and any step
 * of any epoch can be found without walking through those before it. */
#pragma once

#include "base/error.h"

typedef enum fl_tail { FL_TAIL_SPREAD, FL_TAIL_DROP, FL_TAIL_PAD } fl_tail;

typedef struct fl_order {
    int64_t first_row, rows;
    fl_shuffle shuffle; /* never FL_SHUFFLE_AUTO */
    uint64_t seed;
    int64_t batch_size, rank, world_size;
    fl_tail tail;
    /* Rows that are stored together, so that a window or local shuffle reads them together.
     * NULL if any row is as cheap as the next. Borrowed; it ends with `rows`. */
    const int64_t *block_starts;
    int64_t block_count;
    int64_t window; /* in rows, if there are blocks */
} fl_order;

/* Each of `world_size` ranks took `rows` rows. */
typedef struct fl_stint {
    int64_t world_size, rows;
} fl_stint;

enum { FL_MAX_STINTS = 128 };

/* How far an epoch has come, over all ranks. */
typedef struct fl_position {
    int64_t epoch;
    int64_t rows;
    /* In a window or local shuffle each rank eats into a range of its own, so what is unread
     * depends on the world sizes so far. */
    int stint_count;
    fl_stint stints[FL_MAX_STINTS];
} fl_position;

static inline bool fl_order_has_stints(const fl_order *order) {
    return order->shuffle == FL_SHUFFLE_WINDOW || order->shuffle == FL_SHUFFLE_LOCAL;
}

typedef struct fl_pick {
    int64_t row;
    uint64_t key; /* seeds the row's random steps; the same on whichever rank it falls */
} fl_pick;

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
/* The row to try after `bad` has failed. */
fl_pick fl_epoch_substitute(const fl_epoch *epoch, fl_pick bad);
/* Where all ranks are after `steps` steps. After the last, that is the start of the next epoch. */
void fl_epoch_position(const fl_epoch *epoch, int64_t steps, fl_position *out);

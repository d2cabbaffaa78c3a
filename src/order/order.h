/* The order says which rows a rank gets at each step. It is pure arithmetic. Ranks therefore agree
 * without talking, and any step of any epoch can be found without walking through earlier steps. */
#pragma once

#include "order/buckets/spans.h"

/* How an order makes its batches from buckets. It is all zero in an order that has none. */
typedef struct fl_bucketing {
    struct fl_buckets *buckets; /* Borrowed. Each epoch retains them. */
    fl_size_limit limit;
    bool rows_vary;   /* Epochs do not all have the same ids. */
    bool rows_repeat; /* An id may come more than once in an epoch. */
    /* fl_bucketing_plan sets these two. They are as in fl_bucket_terms and fl_order_most_rows. */
    int64_t least_steps, most_rows;
} fl_bucketing;

typedef struct fl_order {
    const fl_shuffle_tree *tree; /* The original tree. It must outlive every epoch of this order. */
    /* The range of the tree's rows that an epoch has. A shuffled epoch must have them all. */
    int64_t first_row, rows;
    fl_shuffle shuffle; /* Never FL_SHUFFLE_AUTO. */
    uint64_t seed;
    int64_t batch_size, rank, world_size;
    fl_tail tail;
    int64_t window;         /* The size of a shuffle window, or 0 if the data has no blocks. */
    int64_t revised_window; /* The same for the revised tree, or 0 for that tree's default. */
    fl_bucketing bucketing; /* With buckets, the shuffle is global or none. */
} fl_order;

/* A tree, with the size of its window. */
typedef struct fl_windowing {
    const fl_shuffle_tree *tree;
    int64_t window;
} fl_windowing;

/* How far an epoch has come, over all ranks. A saved state holds this. */
typedef struct fl_position {
    int64_t epoch;
    int64_t rows; /* The rows that have been handed over. */
    /* If the order has lanes, which rows are unread depends on the world sizes so far. */
    fl_world_spans world_spans;
    /* They take the place of the world spans if the order has buckets. */
    fl_bucket_spans bucket_spans;
    /* The epoch was begun by a release that had no revised trees, so it must end without one. */
    bool keeps_original_tree;
    /* The epoch has ended here, so this is also the start of the next. Only an order that can be
     * lengthened has such positions, from which a longer order goes on. */
    bool is_end;
} fl_position;

#define FL_DAMAGED_POSITION(error)                                                                 \
    FL_REFUSE(error, "the state is damaged: its position is not one in this dataset")

/* Returns the tree that an epoch follows. `position` may be NULL, for a new epoch. */
fl_windowing fl_order_windowing(const fl_order *order, const fl_position *position);

/* Returns whether a position in this order holds in another that has more rows. */
static inline bool fl_order_can_be_lengthened(const fl_order *order) {
    return order->tree->phases && !order->bucketing.buckets;
}

/* Returns whether each rank reads a lane of its own. Data in blocks has lanes even without a
 * shuffle, or every rank would read every block. Buckets take their rows from all the blocks. */
static inline bool fl_order_has_lanes(const fl_order *order) {
    return fl_shuffle_has_lanes(order->shuffle) ||
           (order->shuffle == FL_SHUFFLE_NONE && order->window > 0 && !order->bucketing.buckets);
}

/* Counts the steps in a whole epoch of an order without buckets. Refuses an order that would leave
 * some rank an empty batch. */
FL_CHECKED fl_status fl_order_steps(const fl_order *order, int64_t *out, fl_error *error);
/* Returns the most rows that any batch can have. */
int64_t fl_order_most_rows(const fl_order *order);

/* One rank's steps from some position to the end of that epoch. They are numbered from 0. An epoch
 * is immutable and reference-counted. */
typedef struct fl_epoch fl_epoch;

FL_CHECKED fl_status fl_epoch_create(const fl_order *order, const fl_position *from, fl_epoch **out,
                                     fl_error *error);
/* Creates the whole of the next epoch. Returns FL_PENDING if that has yet to be fed. */
FL_CHECKED fl_status fl_epoch_following(fl_epoch *epoch, fl_epoch **out, fl_error *error);
fl_epoch *fl_epoch_retain(fl_epoch *epoch);
void fl_epoch_release(fl_epoch *epoch);

const fl_order *fl_epoch_order(const fl_epoch *epoch);
int64_t fl_epoch_number(const fl_epoch *epoch);
int64_t fl_epoch_steps(const fl_epoch *epoch);
/* Returns how many ranks repeat a row in the last step, because no row is left for them. That
 * happens only in an epoch that was resumed with other ranks or another batch size. */
int64_t fl_epoch_repeated_rows(const fl_epoch *epoch);
/* Returns the rows in a step's batch, padding included. */
int64_t fl_epoch_batch_rows(const fl_epoch *epoch, int64_t step);
/* Returns the rows in a step's batch that are not padding. They come first. */
int64_t fl_epoch_real_rows(const fl_epoch *epoch, int64_t step);
/* Writes a pick for each row of the step's batch. */
void fl_epoch_pick(const fl_epoch *epoch, int64_t step, fl_pick *picks);
/* Writes up to `most` of the first picks of a step, and returns how many it wrote. With buckets
 * it writes none, since a few rows then say nothing about the blocks that the others need. */
int64_t fl_epoch_sample(const fl_epoch *epoch, int64_t step, int64_t most, fl_pick *picks);
/* Returns the row to try in a step's batch after `bad` has failed. `tries` counts the substitutes
 * that its slot has had. */
fl_substitute fl_epoch_substitute(const fl_epoch *epoch, int64_t step, fl_pick bad, int tries);
/* Gives the position after `steps` steps. After the last step, that is the next epoch's start. */
void fl_epoch_position(const fl_epoch *epoch, int64_t steps, fl_position *out);
/* For an order that can be lengthened. Adds to given[i] the rows that dataset i of the mix has
 * given to all ranks, from the start of the epoch until `steps` of these steps are over. */
FL_CHECKED fl_status fl_epoch_count_sources(const fl_epoch *epoch, int64_t steps, int64_t *given,
                                            fl_error *error);

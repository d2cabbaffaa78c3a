/* A step list names the rows of each of one rank's batches outright. An epoch follows one when its
 * batches are not ranges of positions, as with buckets. A step list is immutable. */
#pragma once

#include "order/order.h"

/* The rows of a batch, and how many of them are not padding. Those come first. */
typedef struct fl_batch_size {
    int64_t rows, real_rows;
} fl_batch_size;

/* Each batch has some spare rows, which can take the place of its bad rows. The first
 * FL_LIKE_SPARES are like the batch's own rows. The rest may be any rows, and serve if all the
 * earlier spares are bad too. */
enum { FL_LIKE_SPARES = 96, FL_SPARES = 128 };

/* The first member of each kind of list's own struct. */
typedef struct fl_step_list {
    int64_t steps;
    int64_t steps_in_whole_epoch;
    int64_t repeated_rows; /* As in an fl_batching. */
    bool is_fed;           /* Only fl_epoch_append can say what follows this list's epoch. */
    fl_batch_size (*size)(const struct fl_step_list *list, int64_t step);
    /* Writes a pick for each row of the batch, padding included. */
    void (*pick)(const struct fl_step_list *list, int64_t step, fl_pick *picks);
    /* Returns the id of the batch's spare row number `spare`. */
    int64_t (*spare)(const struct fl_step_list *list, int64_t step, int64_t spare);
    /* Moves the position at which the list starts on by some steps, but not to the epoch's end. */
    void (*advance)(const struct fl_step_list *list, int64_t steps, fl_position *position);
    void (*destroy)(struct fl_step_list *list);
} fl_step_list;

/* Makes an epoch that has the list's steps. Takes ownership of the list, even on failure. */
FL_CHECKED fl_status fl_epoch_of_list(const fl_order *order, fl_step_list *list, fl_epoch **out,
                                      fl_error *error);
/* Makes `next` follow an epoch whose list `is_fed`. Call it once, from any thread. */
void fl_epoch_append(fl_epoch *epoch, fl_epoch *next);
/* Returns the list that an epoch follows, or NULL. */
const fl_step_list *fl_epoch_list(const fl_epoch *epoch);

/* A layout says which rows each rank takes at each step of one bucket span.
 *
 * It sorts the epoch's unread positions by bucket, keeping the order of the sequence within each,
 * and cuts that line into steps. Each step then comes at about the time when the sequence would
 * have given its rows. So a bucket's steps are spread over the epoch, and the epoch has just the
 * rows that it would have without buckets, whatever the dataset mixes or draws.
 *
 * A layout takes 4 bytes for each row. */
#pragma once

#include "order/buckets/cuts.h"
#include "order/split.h"

/* The bucket of the row at each position of an epoch. */
typedef struct fl_sorted_rows {
    const fl_buckets *buckets; /* Borrowed. */
    int64_t count, unread;
    uint32_t *bucket_at; /* FL_ALREADY_READ once an earlier span has handed the row over. */
    /* Chooses the times of the steps. It is 0 if the epoch is not shuffled. */
    uint64_t key;
} fl_sorted_rows;

#define FL_ALREADY_READ UINT32_MAX

/* The caller must free `bucket_at`. */
FL_CHECKED fl_status fl_sorted_rows_init(fl_sorted_rows *out, const fl_buckets *buckets,
                                         const fl_sequence *sequence, int64_t count,
                                         fl_error *error);
/* Writes the `starts` that fl_cuts_init needs, for the unread rows that the terms do not drop.
 * Returns the position after the last of those rows. */
int64_t fl_sorted_rows_count(const fl_sorted_rows *rows, const fl_bucket_terms *terms,
                             int64_t *starts);

/* A zeroed fl_step_layout is safe to free. */
typedef struct fl_step_layout {
    fl_bucket_terms terms;
    int64_t *starts;     /* As for fl_cuts_init. */
    uint32_t *positions; /* The position at each place. */
    /* Both lists are in the order in which they are taken. The leftovers come last. */
    fl_cuts cuts;
} fl_step_layout;

/* `out` must start zeroed, and the caller must free it even on failure. */
FL_CHECKED fl_status fl_step_layout_init(fl_step_layout *out, const fl_sorted_rows *rows,
                                         const fl_bucket_terms *terms, fl_error *error);
void fl_step_layout_free(fl_step_layout *layout);

/* Some evenly spaced places. */
typedef struct fl_places {
    int64_t first, count, stride;
} fl_places;

/* Returns the places of a rank's batch. There are none if the rank is idle. */
fl_places fl_step_layout_batch(const fl_step_layout *layout, int64_t step, int64_t rank);
/* Returns the rows that all the ranks take in a step. */
int64_t fl_step_layout_rows(const fl_step_layout *layout, int64_t step);
/* Marks the rows of the first `steps` steps as read. */
void fl_step_layout_mark(const fl_step_layout *layout, int64_t steps, fl_sorted_rows *rows);

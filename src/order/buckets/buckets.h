/* Buckets sort a dataset's ids into groups whose rows can share a batch. They depend on one column
 * alone, and not on the ranks or the batch size. There are two kinds:
 *
 *  - Exact buckets each have one value, or one of a few shapes. A batch never mixes two of them.
 *  - Graded buckets each have shapes whose sizes are within 3% of each other. Neighbouring buckets
 *    have like shapes, so the rows that one leaves over share a step with rows of the next.
 *
 * cuts.h makes steps from the buckets' sizes, and steps.h fills those with an epoch's rows. Saved
 * states depend on all three, so a change to what they compute needs a new version of the state.
 *
 * Buckets are immutable and reference-counted. */
#pragma once

#include "base/references.h"
#include "column/row_shapes.h"

typedef struct fl_bucket {
    int64_t shape[FL_MAX_DIMS]; /* The greatest length of its rows along each axis. */
    int64_t ids;                /* How many of the dataset's ids it has. */
} fl_bucket;

typedef struct fl_buckets {
    fl_references references;
    fl_row_shapes shapes;
    uint64_t hash; /* A hash of the shapes. Saved states hold it. */
    bool are_exact;
    int64_t count;
    fl_bucket *items;         /* Large shapes come first. */
    uint32_t *bucket_of_code; /* For each code of `shapes`. */
} fl_buckets;

/* Takes ownership of `shapes`, even on failure. It must have at least one row. */
FL_CHECKED fl_status fl_buckets_create(fl_row_shapes shapes, fl_buckets **out, fl_error *error);
fl_buckets *fl_buckets_retain(fl_buckets *buckets);
void fl_buckets_release(fl_buckets *buckets);

static inline uint32_t fl_buckets_find(const fl_buckets *buckets, int64_t id) {
    return buckets->bucket_of_code[fl_row_shapes_code(&buckets->shapes, id)];
}

/* Returns the number of values in a row of this shape. An empty axis counts as 1. */
int64_t fl_buckets_size(const fl_buckets *buckets, const int64_t *shape);
/* Enlarges `shape` until it holds `other` too. */
void fl_buckets_enclose(const fl_buckets *buckets, int64_t *shape, const int64_t *other);

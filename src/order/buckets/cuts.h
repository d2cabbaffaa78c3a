/* Cuts the rows of some buckets into steps. The rows lie end to end, bucket after bucket, and only
 * their numbers matter here. A place is an index into that line of rows.
 *
 * A step takes a range of places, and deals it to the ranks in turn. Graded buckets need nothing
 * else, since a range may run on into the next bucket. An exact bucket has rows left over after its
 * last full step. Those are cut into single batches, and each of the remaining steps gives every
 * rank one such batch, from any bucket.
 *
 * Every rank gets at least one row at every step, unless there are too few rows for that. Only the
 * last step then falls short. */
#pragma once

#include "order/buckets/buckets.h"
#include "order/buckets/spans.h"

/* A range of places, which is a step or a leftover batch. */
typedef struct fl_cut {
    uint32_t start, rows;
    uint32_t time; /* The cutting leaves this at 0, for the caller to sort by. */
} fl_cut;

/* A zeroed fl_cuts is safe to free. */
typedef struct fl_cuts {
    fl_vector steps;     /* Of fl_cut. */
    fl_vector leftovers; /* Of fl_cut. With FL_TAIL_DROP, the steps may not need them all. */
    int64_t leftover_steps;
    int64_t idle_ranks; /* How many ranks have no row in the last step. */
} fl_cuts;

/* Returns the most rows of this shape that one batch may have. It is at least 1. */
int64_t fl_bucket_capacity(const fl_buckets *buckets, const fl_bucket_terms *terms,
                           const int64_t *shape);
/* Returns how many of `rows` rows the terms leave out before the rest are put in line. */
int64_t fl_cuts_dropped_rows(const fl_buckets *buckets, const fl_bucket_terms *terms, int64_t rows);

/* `starts` has each bucket's first place, and then the number of rows. `out` must start zeroed, and
 * the caller must free it even on failure. */
FL_CHECKED fl_status fl_cuts_init(const fl_buckets *buckets, const fl_bucket_terms *terms,
                                  const int64_t *starts, fl_cuts *out, fl_error *error);
void fl_cuts_free(fl_cuts *cuts);

static inline int64_t fl_cut_count(const fl_vector *cuts) {
    return (int64_t)FL_VECTOR_COUNT(cuts, fl_cut);
}

static inline int64_t fl_cuts_steps(const fl_cuts *cuts) {
    return fl_cut_count(&cuts->steps) + cuts->leftover_steps;
}

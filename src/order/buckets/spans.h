/* A bucket span is the part of a bucketed epoch that was cut into steps on one set of terms. The
 * spans of an epoch say which of its rows have been handed over, however many buckets there are. */
#pragma once

#include "base/vector.h"
#include "order/tail.h"
#include "order/world_spans.h"

/* Limits the values that a batch has in one column, once its rows are padded to one shape. */
typedef struct fl_size_limit {
    int64_t values; /* 0 for no limit. The other fields are then 0 too. */
    /* Padding rounds some lengths up to this multiple. Bit n of `axes` is set for axis n. */
    int64_t multiple, axes;
} fl_size_limit;

/* All that the cutting of buckets into steps depends on, besides the rows. */
typedef struct fl_bucket_terms {
    int64_t world_size, batch_size;
    fl_tail tail;
    fl_size_limit limit;
    /* If the rows need fewer steps than this, some batches are split to make up the number. */
    int64_t least_steps;
} fl_bucket_terms;

typedef struct fl_bucket_span {
    fl_bucket_terms terms;
    int64_t steps; /* How many were taken. */
} fl_bucket_span;

/* The spans of one epoch, oldest first. */
typedef struct fl_bucket_spans {
    int count;
    fl_bucket_span items[FL_MAX_WORLD_SPANS];
} fl_bucket_spans;

struct json_t;

/* Writes the items of a JSON array. */
void fl_bucket_spans_write(const fl_bucket_spans *spans, fl_vector *text);
/* Returns false unless `array` has spans that are possible in some epoch. */
bool fl_bucket_spans_read(const struct json_t *array, fl_bucket_spans *out);

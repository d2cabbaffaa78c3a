/* What happens when the last step of an epoch has too few rows for full batches. */
#pragma once

#include "base/error.h"

/* Saved states hold these numbers. */
typedef enum fl_tail {
    FL_TAIL_SPREAD, /* The last batches are smaller, but none is empty. */
    FL_TAIL_DROP,   /* The step is left out. */
    FL_TAIL_PAD,    /* The batches are filled up with repeated rows. */
} fl_tail;

/* The error for an epoch that has too few rows for FL_TAIL_SPREAD. */
static inline fl_status fl_refuse_empty_batch(int64_t rows, int64_t ranks, int64_t steps,
                                              fl_error *error) {
    return FL_REFUSE(
        error,
        "%lld rows cannot give each of %lld ranks %lld %s without an empty batch; pass "
        "drop_last=True to leave the last rows out, or pad_last=True to fill the batch",
        (long long)rows, (long long)ranks, (long long)steps, steps == 1 ? "step" : "steps");
}

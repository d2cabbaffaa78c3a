/* Repeats a request that failed for a passing reason, with pauses that double each time. */
#pragma once

#include "io/store.h"

/* What a failed attempt says about the next one. It is zeroed before each attempt. */
typedef struct fl_retry_advice {
    bool worth_retrying;
    int64_t least_pause; /* The nanoseconds that the server asked for. */
} fl_retry_advice;

typedef fl_status fl_attempt(void *context, fl_retry_advice *advice, fl_error *error);

/* Calls `attempt` until it succeeds, advises against a retry, or has used up the `retries` of the
 * store's options. `path` only seeds the random part of the pauses. */
FL_CHECKED fl_status fl_retry(const fl_store *store, const char *path, fl_attempt *attempt,
                              void *context, fl_error *error);

/* Repeats a request that failed for a passing reason, with pauses that double each time.
 *
 * How long that goes on depends on the server. A server that has served this store before is
 * probably having an outage, and is waited for. A server that never has is probably a wrong
 * address, and the user should hear of that soon. A server is named by the start of a path, such as
 * "s3://bucket" or "https://host:port". */
#pragma once

#include "io/store.h"

/* What a failed attempt says about the next one. It is zeroed before each attempt. */
typedef struct fl_retry_advice {
    bool worth_retrying;
    int64_t least_pause; /* The nanoseconds that the server asked for. */
    /* If this is not 0, the failure is no outage and deserves at most this many retries. */
    int64_t most_retries;
} fl_retry_advice;

typedef fl_status fl_attempt(void *context, fl_retry_advice *advice, fl_error *error);

/* Calls `attempt` until it succeeds, advises against a retry, or has used up the `retries` of the
 * store's options. Unless those are fewer than the default, a server that has answered before is
 * also given two minutes to come back. */
FL_CHECKED fl_status fl_retry(fl_store *store, const char *path, fl_attempt *attempt, void *context,
                              fl_error *error);

/* Whether an attempt on the path's server has ever succeeded. Among thousands of servers, this can
 * be true by mistake. It is never false by mistake. */
bool fl_server_has_answered(const fl_store *store, const char *path);

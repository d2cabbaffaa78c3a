#include "io/retry.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/numbers.h"
#include "base/threads/cancel_scope.h"

#define FIRST_PAUSE (25 * FL_MILLISECOND)
#define LONGEST_PAUSE (20 * FL_SECOND)
#define LONGEST_OUTAGE (120 * FL_SECOND)

/* A try that waits in vain for a server that has never answered uses up one more retry for each
 * STALL that it lasts, up to MOST_STALLS more. Otherwise the default timeouts alone would add up to
 * four minutes. */
#define STALL (5 * FL_SECOND)
enum { MOST_STALLS = 4 };

/* ---- The servers that have answered */

/* The index of the server's bit in fl_store.answered. */
static uint64_t bit_of_server(const char *path) {
    const char *host = strstr(path, "://");
    size_t length = host ? (size_t)(host + 3 - path) + strcspn(host + 3, "/?#") : 0;
    return fl_hash_bytes(0, path, length) % FL_SERVER_BITS;
}

bool fl_server_has_answered(const fl_store *store, const char *path) {
    uint64_t bit = bit_of_server(path);
    return atomic_load(&store->answered[bit / 64]) >> bit % 64 & 1;
}

static void note_answer(fl_store *store, const char *path) {
    uint64_t bit = bit_of_server(path);
    atomic_fetch_or(&store->answered[bit / 64], UINT64_C(1) << bit % 64);
}

/* ---- Retrying */

typedef struct failures {
    int64_t began_at; /* When the first try began. */
    int64_t tries, stalls;
} failures;

static bool may_retry(const fl_store *store, const char *path, const failures *so_far,
                      const fl_retry_advice *advice) {
    static const fl_storage_options defaults = FL_STORAGE_OPTIONS;
    int64_t retries = store->options->retries;
    if (advice->most_retries > 0)
        return so_far->tries <= fl_min(retries, advice->most_retries);
    if (!fl_server_has_answered(store, path))
        return so_far->tries + so_far->stalls <= retries;
    return so_far->tries <= retries ||
           (retries >= defaults.retries && fl_now() - so_far->began_at < LONGEST_OUTAGE);
}

fl_status fl_retry(fl_store *store, const char *path, fl_attempt *attempt, void *context,
                   fl_error *error) {
    failures so_far = {.began_at = fl_now()};
    /* The pauses are random, so that ranks that failed together do not try again together. */
    fl_random jitter = {fl_hash_text((uint64_t)so_far.began_at, path)};
    for (int64_t pause = FIRST_PAUSE;; pause = fl_min(2 * pause, LONGEST_PAUSE)) {
        fl_retry_advice advice = {0};
        int64_t tried_at = fl_now();
        fl_status status = attempt(context, &advice, error);
        if (status == FL_OK)
            note_answer(store, path);
        if (status == FL_OK || !advice.worth_retrying)
            return status;
        so_far.tries++;
        so_far.stalls += fl_min((fl_now() - tried_at) / STALL, MOST_STALLS);
        if (!may_retry(store, path, &so_far, &advice)) {
            fl_error_append(error, ", at try %lld of %lld", (long long)so_far.tries,
                            (long long)so_far.tries);
            return status;
        }
        int64_t wait = pause / 2 + fl_random_below(&jitter, pause / 2);
        FL_TRY(fl_sleep(fl_max(wait, advice.least_pause), error));
    }
}

#include "io/retry.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/numbers.h"
#include "base/threads/cancel_scope.h"

#define FIRST_PAUSE (25 * FL_MILLISECOND)
#define LONGEST_PAUSE (20 * FL_SECOND)

fl_status fl_retry(const fl_store *store, const char *path, fl_attempt *attempt, void *context,
                   fl_error *error) {
    /* The pauses are random, so that ranks that failed together do not try again together. */
    fl_random jitter = {fl_hash_text((uint64_t)fl_now(), path)};
    int64_t pause = FIRST_PAUSE;
    for (int64_t tries = 1;; tries++, pause = fl_min(2 * pause, LONGEST_PAUSE)) {
        fl_retry_advice advice = {0};
        fl_status status = attempt(context, &advice, error);
        if (status == FL_OK || !advice.worth_retrying)
            return status;
        if (tries > store->options->retries) {
            fl_error_append(error, ", at try %lld of %lld", (long long)tries, (long long)tries);
            return status;
        }
        int64_t wait = pause / 2 + fl_random_below(&jitter, pause / 2);
        FL_TRY(fl_sleep(fl_max(wait, advice.least_pause), error));
    }
}

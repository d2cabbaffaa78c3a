#include "io/outage.h"

/* A sample shows an outage once UNREACHABLE_TO_GIVE_UP of its links are unreachable, and another
 * UNREACHABLE_PER_REACHED for each link that was reached. Chance alone does that to about one batch
 * in 10,000 of a list that is 80% dead, and to none in ten million at 70%. */
enum { UNREACHABLE_TO_GIVE_UP = 50, UNREACHABLE_PER_REACHED = 9 };

fl_status fl_outage_check(fl_outage_sample sample, const fl_error *example, fl_error *error) {
    int64_t reached = sample.size - sample.unreachable;
    if (sample.unreachable < UNREACHABLE_TO_GIVE_UP + UNREACHABLE_PER_REACHED * reached)
        return FL_OK;
    return FL_FAIL(error, FL_ERROR_IO,
                   "%s; nearly every link is unreachable (%lld of %lld chosen at random), so check "
                   "this machine's network, proxy and certificates",
                   example->message, (long long)sample.unreachable, (long long)sample.size);
}

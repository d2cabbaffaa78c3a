/* Tells a list with some dead links from an outage, in which nearly every read fails with
 * FL_UNREACHABLE. The fault then lies with this machine or with the whole list, not with a row. */
#pragma once

#include "base/error.h"

/* Counts rows that were chosen at random. */
typedef struct fl_outage_sample {
    int64_t size, unreachable;
} fl_outage_sample;

/* Fails if the sample shows an outage. The message begins with that of the failed `example`. */
FL_CHECKED fl_status fl_outage_check(fl_outage_sample sample, const fl_error *example,
                                     fl_error *error);

/* Which rank this process is, and how many share its machine. */
#pragma once

#include "base/error.h"

enum { FL_MAX_RANKS = 1 << 24 };

/* What is believed until something says otherwise. */
#define FL_ONLY_RANK ((fl_ranks){0, 1, 1, ""})

FL_CHECKED fl_status fl_ranks_check(const fl_ranks *ranks, fl_error *error);

/* Updates `ranks` as fl_loader_detect_ranks describes. `framework` has no world if none has spoken.
 * What was found once stays if it has since gone, so that a job that is shutting down does not turn
 * into one rank. Lightning's processes start with a world size and learn their rank later, so that
 * is an error only if `insist`. */
FL_CHECKED fl_status fl_ranks_find(const fl_loader_options *options, const fl_ranks *framework,
                                   bool insist, fl_ranks *ranks, fl_error *error);

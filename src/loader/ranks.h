/* Finds out which rank this process is, and how many ranks share its machine. */
#pragma once

#include "base/error.h"

enum { FL_MAX_RANKS = 1 << 24 };

/* A loader believes this until something says otherwise. */
#define FL_ONLY_RANK ((fl_ranks){.rank = 0, .world_size = 1, .on_machine = 1})

/* Refuses a rank that lies outside its world, or a world that is too large. */
FL_CHECKED fl_status fl_ranks_check(const fl_ranks *ranks, fl_error *error);

/* Updates `ranks` as fl_loader_detect_ranks describes. `framework` has a world size of 0 if no
 * framework has spoken.
 *
 * Ranks that were found once stay, even if their origin has since gone. A job that is shutting down
 * would otherwise turn into a single rank.
 *
 * Lightning's processes start with a world size and learn their rank later. A world size without a
 * rank is therefore an error only if `insist` is true. */
FL_CHECKED fl_status fl_ranks_find(const fl_loader_options *options, const fl_ranks *framework,
                                   bool insist, fl_ranks *ranks, fl_error *error);

/* One of several processes that share a rank's rows, as the workers of a torch DataLoader do. */
typedef struct fl_rank_part {
    int64_t index, count;
} fl_rank_part;

#define FL_WHOLE_RANK ((fl_rank_part){.index = 0, .count = 1})

/* Gives the ranks in which every part of every rank of `job` counts as a rank. If the options say
 * which rows to read, only the machine is divided among the parts. */
FL_CHECKED fl_status fl_ranks_split(const fl_loader_options *options, const fl_ranks *job,
                                    fl_rank_part part, fl_ranks *out, fl_error *error);

/* Which rank this process is, and how many share its machine. */
#pragma once

#include "base/error.h"

enum { FL_MAX_RANKS = 1 << 24 };

typedef struct fl_ranks {
    int64_t rank, world_size;
    int64_t on_this_machine;
} fl_ranks;

/* From the options if they say, else from torchrun's variables, else the only rank. */
FL_CHECKED fl_status fl_ranks_find(const fl_loader_options *options, fl_ranks *out,
                                   fl_error *error);

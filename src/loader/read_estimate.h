/* Estimates how much of the stored blocks an epoch reads, without going through the epoch. */
#pragma once

#include "order/order.h"
#include "plan/plan.h"

/* Sizes are in bytes, as decoded, for the wanted columns and over all ranks. */
typedef struct fl_read_estimate {
    bool has_choice; /* Some blocks are read for rows that a take or a resample chose. */
    double useful;   /* The rows that an epoch gives. */
    double stored;   /* The blocks that have those rows. */
    double read;     /* What an epoch reads, if the memory holds only a window of blocks. */
} fl_read_estimate;

fl_read_estimate fl_loader_estimate_reads(const fl_plan *plan, const fl_order *order);

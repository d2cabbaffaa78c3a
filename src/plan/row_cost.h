/* Foresees the memory that a plan needs. Pacing goes by the likely sizes. A memory limit is refused
 * only by the sizes that are sure, so that a limit that is enough is never refused. */
#pragma once

#include "plan/plan.h"

/* The bytes that a row takes in a batch. Each figure includes the one before it. */
typedef struct fl_row_costs {
    int64_t columns; /* the row's slots in the columns, and a file's bytes if those are an output */
    int64_t sure;    /* the copies that functions get, and the text and lists of whole sources */
    int64_t likely;  /* the text and lists of chosen rows, going by their source's average */
} fl_row_costs;

typedef struct fl_block_costs {
    int64_t largest; /* the largest block that is read whole, while it is being expanded */
    int64_t of_row;  /* a block of each column, all of which one row needs at once */
} fl_block_costs;

fl_row_costs fl_plan_row_costs(const fl_plan *plan);
fl_block_costs fl_plan_block_costs(const fl_plan *plan);

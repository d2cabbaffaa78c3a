/* What the collators that pad have in common: their arguments, and the writing of one row. */
#pragma once

#include "collators/collator.h"

typedef struct fl_filling {
    /* The value as it was given. A double cannot hold every whole number. */
    fl_dtype given_dtype;
    union {
        int64_t whole;
        double real;
    } given;
    fl_filler filler;
} fl_filling;

/* Reads the value from the argument `name`, and the collator's `multiple`. */
FL_CHECKED fl_status fl_filling_configure(fl_filling *filling, fl_collator *collator,
                                          fl_arguments *arguments, const char *name,
                                          fl_error *error);
/* Converts the value to the column's dtype, or refuses it. */
FL_CHECKED fl_status fl_filling_bind(fl_filling *filling, fl_dtype dtype, fl_error *error);
/* Rounds up the known lengths of a row along the collator's `rounded_axes`. */
void fl_filling_round_up(const fl_collator *collator, int64_t shape[FL_MAX_DIMS]);
/* Writes a row and its padding to `block`, which has room for an array of `shape` and `dtype`. */
void fl_filling_write(const fl_filling *filling, const fl_collator_work *work, int64_t slot,
                      void *block, fl_dtype dtype, const int64_t *shape);

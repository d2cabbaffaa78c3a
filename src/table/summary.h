/* What fitting learns of one column as its rows go by. Nulls are counted and left out. */
#pragma once

#include "column/numbers.h"
#include "table/tally.h"

enum { FL_NEEDS_MOMENTS = 1, FL_NEEDS_VALUES = 2, FL_NEEDS_TALLY = 4 };

typedef struct fl_moments {
    double count, mean;
    double squares; /* the sum of the squared distances from the mean */
    double lowest, highest;
} fl_moments;

/* Start from a zeroed one. */
typedef struct fl_summary {
    unsigned needs;
    bool has_seen_rows;
    int64_t nulls;
    fl_vector moments; /* for each number in a row */
    fl_vector values;  /* of double */
    fl_tally tally;
} fl_summary;

/* `slots` are all the column's. Only moments can be had of rows with several numbers. */
FL_CHECKED fl_status fl_summary_add(fl_summary *summary, const fl_column *column, fl_slots slots,
                                    int64_t first_row, fl_error *error);
/* Makes it the summary of the column with this value for each null. */
FL_CHECKED fl_status fl_summary_fill(fl_summary *summary, const fl_array *value, fl_error *error);
fl_moments fl_summary_moments(const fl_summary *summary, int64_t item);
/* It reorders the values, of which there must be one or more. */
double fl_summary_median(fl_summary *summary);
void fl_summary_free(fl_summary *summary);

/* A summary accumulates the statistics of one column while a preprocessor is fitted. Nulls are
 * counted, and are left out of the statistics. A summary is not thread-safe. */
#pragma once

#include "column/numbers.h"
#include "table/tally.h"

/* The statistics to collect. Moments take constant memory. FL_NEEDS_VALUES keeps every value, for
 * the median, at 8 bytes each. A tally takes memory for each distinct value. */
enum { FL_NEEDS_MOMENTS = 1, FL_NEEDS_VALUES = 2, FL_NEEDS_TALLY = 4 };

typedef struct fl_moments {
    double count, mean;
    double squares; /* the sum of the squared distances from the mean */
    double lowest, highest;
} fl_moments;

/* Gives the moments of at most FL_TILE values, leaving out each NaN. Returns false if a value is
 * infinite. */
bool fl_moments_of_tile(const double *values, int64_t count, fl_moments *out);

/* To start a summary, zero it and set `needs`. */
typedef struct fl_summary {
    unsigned needs;     /* FL_NEEDS_* flags */
    bool has_seen_rows; /* set by the owner if the summary comes from a pass over the data */
    int64_t nulls;
    fl_vector moments; /* an fl_moments for each number in a row */
    fl_vector values;  /* every value that is not null, as a double */
    fl_tally tally;
} fl_summary;

/* Adds all the rows of `column`. `slots` must list every row of the column, in order. `first_row`
 * is the dataset's number for the first of them, and is used in errors. A column of lists can
 * give only moments, for each place in a row, or a tally of all its items. When moments or values
 * are needed, an infinity is an error. */
FL_CHECKED fl_status fl_summary_add(fl_summary *summary, const fl_column *column, fl_slots slots,
                                    int64_t first_row, fl_error *error);
/* These two add rows that have been measured elsewhere. `moments` must be those of one tile. A
 * summary that needs both must be given the same rows in both ways. */
FL_CHECKED fl_status fl_summary_add_moments(fl_summary *summary, fl_moments moments, int64_t rows,
                                            fl_error *error);
FL_CHECKED fl_status fl_summary_add_tally(fl_summary *summary, const fl_tally *tally, int64_t rows,
                                          fl_error *error);
/* Updates the moments and the tally as if every null had been `value`. `values` is not updated. */
FL_CHECKED fl_status fl_summary_fill(fl_summary *summary, const fl_array *value, fl_error *error);
/* Returns the moments of the `item`th number in each row, or zeros if no rows were added. */
fl_moments fl_summary_moments(const fl_summary *summary, int64_t item);
/* Returns the median, and reorders `values` in doing so. There must be at least one value. */
double fl_summary_median(fl_summary *summary);
/* Frees what the summary has accumulated, and leaves it as if no rows had been added. */
void fl_summary_clear(fl_summary *summary);

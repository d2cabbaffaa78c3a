/* The quick way to make a pass's summaries, for columns that come unchanged from a table's cells.
 */
#pragma once

#include "dataset/dataset.h"
#include "table/summary.h"

/* Adds every row of the named columns to their summaries, on all of this rank's threads. The
 * summaries must be empty. Returns FL_DECLINED, and leaves them empty, if the columns are not of
 * that kind or have a bad value. A scan can then make the same summaries, or name the bad value. */
FL_CHECKED fl_status fl_summarise_cells(fl_dataset *dataset, fl_names columns,
                                        fl_summary *summaries, const char *doing, fl_error *error);

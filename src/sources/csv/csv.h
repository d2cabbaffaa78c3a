/* The source for CSV files. Opening parses all the files into a table, and rows are read from that
 * table. */
#pragma once

#include "sources/source.h"

/* Opens the source for fl_read_csv. The caller puts the monitor in the thread's cancel scope. */
FL_CHECKED fl_status fl_csv_open(fl_names paths, const fl_csv_options *options, fl_source **out,
                                 fl_error *error);

/* Less text than this is parsed too quickly to be worth sharing. Only tests change it. */
extern int64_t fl_csv_least_shared_size;

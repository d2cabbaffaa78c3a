/* The source for Parquet files. Opening reads the footers, and rows are read on demand. */
#pragma once

#include "sources/source.h"

/* Opens the source for fl_read_parquet. The caller puts the monitor in the thread's
 * cancel scope. */
FL_CHECKED fl_status fl_parquet_open(fl_names paths, const fl_parquet_options *options,
                                     fl_source **out, fl_error *error);

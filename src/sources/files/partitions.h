/* Columns from folders such as year=2024, as Hive, Spark and pyarrow write them. */
#pragma once

#include "column/column.h"
#include "sources/files/files.h"

/* Adds each key that any of the files has. */
FL_CHECKED fl_status fl_partition_keys(const fl_files *files, fl_strings *keys, fl_error *error);
/* A row for each file: int64 if every value is plainly a whole number, and otherwise text. It must
 * be freed on failure too. */
FL_CHECKED fl_status fl_partition_values(const fl_files *files, const char *key, fl_column *out,
                                         fl_error *error);

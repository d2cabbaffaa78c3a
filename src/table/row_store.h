/* Finished rows of numbers, each with all its columns side by side, so that a shuffled batch is one
 * cache miss or two for a row. The first rows are in memory, and the rest in the cache folder. */
#pragma once

#include "column/column.h"

typedef struct fl_packed fl_packed;

/* The schema's types must be fixed. */
FL_CHECKED fl_status fl_packed_create(const fl_schema *schema, int64_t rows, int64_t memory_limit,
                                      fl_packed **out, fl_error *error);
fl_packed *fl_packed_retain(fl_packed *packed);
void fl_packed_release(fl_packed *packed);
int64_t fl_packed_memory(const fl_packed *packed);

/* Both take dense columns, by the schema, and all their rows. Any thread may call them. */
FL_CHECKED fl_status fl_packed_write(fl_packed *packed, int64_t first_row, const fl_column *columns,
                                     fl_error *error);
FL_CHECKED fl_status fl_packed_gather(const fl_packed *packed, const int64_t *rows,
                                      const fl_column *columns, fl_error *error);

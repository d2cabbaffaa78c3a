/* Finished rows of numbers, each with all its columns side by side, so that a shuffled batch is one
 * cache miss or two for a row. The first rows are in memory, and the rest in the cache folder. */
#pragma once

#include "column/column.h"

typedef struct fl_row_store fl_row_store;

/* The schema's types must be fixed. */
FL_CHECKED fl_status fl_row_store_create(const fl_schema *schema, int64_t rows,
                                         int64_t memory_limit, fl_row_store **out, fl_error *error);
fl_row_store *fl_row_store_retain(fl_row_store *row_store);
void fl_row_store_release(fl_row_store *row_store);
int64_t fl_row_store_memory(const fl_row_store *row_store);

/* Both take dense columns, by the schema, and all their rows. Any thread may call them. */
FL_CHECKED fl_status fl_row_store_write(fl_row_store *row_store, int64_t first_row,
                                        const fl_column *columns, fl_error *error);
FL_CHECKED fl_status fl_row_store_gather(const fl_row_store *row_store, const int64_t *rows,
                                         const fl_column *columns, fl_error *error);

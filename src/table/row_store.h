/* A row store holds materialised rows: numbers that have already been through every step. All the
 * columns of a row lie side by side, so a shuffled batch costs one or two cache misses for each
 * row.
 *
 * The first rows are kept in memory, up to a limit. The rest spill to a file in the cache folder,
 * and cost one read each. */
#pragma once

#include "column/column.h"

typedef struct fl_row_store fl_row_store;

/* Creates a store for `rows` rows, with one reference. Every type in the schema must be fixed. */
FL_CHECKED fl_status fl_row_store_create(const fl_schema *schema, int64_t rows,
                                         int64_t memory_limit, fl_row_store **out, fl_error *error);
fl_row_store *fl_row_store_retain(fl_row_store *row_store);
void fl_row_store_release(fl_row_store *row_store);
/* Returns the bytes that the store holds in memory. */
int64_t fl_row_store_memory(const fl_row_store *row_store);

/* Stores every row of `columns` as consecutive rows, starting at `first_row`. `columns` has a dense
 * column for each column of the schema. Threads may write different rows at once. */
FL_CHECKED fl_status fl_row_store_write(fl_row_store *row_store, int64_t first_row,
                                        const fl_column *columns, fl_error *error);
/* Fills row i of `columns` from the stored row rows[i], for every row of `columns`. The columns are
 * as for fl_row_store_write. Any number of threads may gather at once. */
FL_CHECKED fl_status fl_row_store_gather(const fl_row_store *row_store, const int64_t *rows,
                                         const fl_column *columns, fl_error *error);

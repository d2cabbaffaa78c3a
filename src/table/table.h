/* Parsed rows, in memory up to a limit and in the cache folder beyond it.
 *
 * A chunk is rows of cells (kernels/cell.h) and then a heap. Before each row's cells is the offset
 * of its part of the heap, and after the last row is the heap's size. So a row lies together, and a
 * shuffled one costs a cache line or two, where columns would cost one each. */
#pragma once

#include "base/bytes.h"
#include "column/numbers.h"
#include "kernels/cell.h"
#include "table/arena.h"

typedef struct fl_table fl_table;

typedef struct fl_chunk {
    int64_t rows;
    fl_spot spot;
} fl_chunk;

/* The limit is its arena's. */
FL_CHECKED fl_status fl_table_create(int columns, int64_t memory_limit, fl_table **out,
                                     fl_error *error);
void fl_table_destroy(fl_table *table);
/* Copies a chunk in, from any thread. Its rows are not the table's until it is appended. */
FL_CHECKED fl_status fl_table_store(fl_table *table, fl_bytes cells, fl_bytes heap, fl_chunk *out,
                                    fl_error *error);
FL_CHECKED fl_status fl_table_append(fl_table *table, fl_chunk chunk, fl_error *error);

/* Where a tile of rows is, for the moment. */
typedef struct fl_table_rows {
    const fl_cell *cells[FL_TILE];
    const uint8_t *heaps[FL_TILE];
    fl_vector read_back; /* zero it first, and free it last */
} fl_table_rows;

FL_CHECKED fl_status fl_table_find(const fl_table *table, const int64_t *rows, int64_t count,
                                   fl_table_rows *out, fl_error *error);

/* Writes rows to slots of the columns that are not NULL, whose types must suit their cells. */
FL_CHECKED fl_status fl_table_read(const fl_table *table, const int64_t *rows, fl_slots slots,
                                   fl_column *const *columns, int column_count, fl_error *error);

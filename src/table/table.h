/* A table holds parsed rows, such as those of a CSV file. They stay in memory up to a limit, and
 * beyond it they spill to the cache folder. A shared table lies in the cache folder as a whole, and
 * each process maps as much of it as its limit allows.
 *
 * Rows are stored in chunks. A chunk is its rows of cells (see kernels/tables/cell.h), followed by
 * a heap for the values that do not fit in a cell. Each row starts with the 32-bit offset of its
 * part of the heap, and the heap's size follows the last row. A row's cells are adjacent, so
 * reading a shuffled row costs one or two cache lines, where a columnar layout would cost one for
 * each column.
 *
 * Once every chunk has been appended, any number of threads may read the table. */
#pragma once

#include "base/bytes.h"
#include "column/numbers.h"
#include "io/cache/shared_file.h"
#include "kernels/tables/cell.h"
#include "table/arena.h"

typedef struct fl_table fl_table;

typedef struct fl_chunk {
    int64_t rows, size;
    fl_spot spot;
    uint64_t hash; /* only in a shared table */
} fl_chunk;

/* Creates an empty table. `memory_limit` means what it does for fl_arena_create. */
FL_CHECKED fl_status fl_table_create(int columns, int64_t memory_limit, fl_table **out,
                                     fl_error *error);
void fl_table_destroy(fl_table *table);
/* Copies a chunk into the table's storage. Any thread may call this. The chunk's rows have no
 * numbers, and cannot be read, until the chunk is appended. Fails with FL_DECLINED if a shared
 * table's file cannot take the chunk. */
FL_CHECKED fl_status fl_table_store(fl_table *table, fl_bytes cells, fl_bytes heap, fl_chunk *out,
                                    fl_error *error);
/* Makes a stored chunk the next rows of the table. Only one thread may append at a time. */
FL_CHECKED fl_status fl_table_append(fl_table *table, fl_chunk chunk, fl_error *error);

/* ---- Sharing a table with other processes (shared.c) */

/* Makes an empty table shared, if the cache folder can take it. */
void fl_table_share(fl_table *table, const fl_shared_subject *subject);
bool fl_table_is_shared(const fl_table *table);
/* Offers a shared table to other processes, once every chunk has been appended. The table cannot be
 * read unless this has returned true. */
bool fl_table_publish(fl_table *table, fl_cache_key key, fl_bytes notes);
/* Fills an empty table with the rows that were published under the key. If this returns false, the
 * table can only be destroyed. Free `notes` in either case. */
bool fl_table_open_shared(fl_table *table, const fl_shared_subject *subject, fl_cache_key key,
                          fl_vector *notes);
/* Call this just before reading rows of a table that may be shared. Returns FL_DECLINED if they
 * must not be read, because the table's file is damaged or is being changed. */
FL_CHECKED fl_status fl_table_check(fl_table *table, const int64_t *rows, int64_t count,
                                    fl_error *error);

/* ---- Reading */

/* Pointers to the cells and the heap of each row in a tile. They are valid until the struct is
 * reused or `read_back` is freed. */
typedef struct fl_table_rows {
    const fl_cell *cells[FL_TILE];
    const uint8_t *heaps[FL_TILE];
    /* Holds copies of any rows that had spilled. The caller zeroes this before the first
     * fl_table_find, and frees it after the last. */
    fl_vector read_back;
} fl_table_rows;

/* Locates up to FL_TILE rows, and reads back those that have spilled. */
FL_CHECKED fl_status fl_table_find(const fl_table *table, const int64_t *rows, int64_t count,
                                   fl_table_rows *out, fl_error *error);

/* Returns true if no row has spilled. */
bool fl_table_is_in_memory(const fl_table *table);
/* Gives the address of each row's cells and of its chunk's heap, without touching either. This
 * suits scattered rows, which the caller will want to prefetch. Returns false if a row has spilled.
 */
bool fl_table_locate(const fl_table *table, const int64_t *rows, int64_t count,
                     const fl_cell **cells, const uint8_t **chunk_heaps);

/* The offset of a row's part of the heap lies just before the row's cells. */
enum { FL_HEAP_OFFSET_CELL = -1 };

static inline const uint8_t *fl_table_heap_of_row(const fl_cell *cells, const uint8_t *chunk_heap) {
    return chunk_heap + cells[FL_HEAP_OFFSET_CELL];
}

/* Writes row rows[i] to slot slots.items[i] of each column. A NULL column is skipped. Each column's
 * type must suit the cells that the table has for it. */
FL_CHECKED fl_status fl_table_read(const fl_table *table, const int64_t *rows, fl_slots slots,
                                   fl_column *const *columns, int column_count, fl_error *error);

/* What table.c and shared.c both know of a table. */
#pragma once

#include <stdatomic.h>

#include "order/split.h"
#include "table/table.h"

enum { FL_ROWS_PER_SIGNPOST = 2048 };

struct fl_table {
    int64_t row_size;
    fl_arena *arena;
    fl_vector chunks;     /* of fl_chunk */
    fl_vector first_rows; /* of int64_t; each chunk's first row, and then the number of rows */
    /* The index of the chunk that has every FL_ROWS_PER_SIGNPOST-th row, as int64_t. */
    fl_vector signposts;
    int64_t rows;

    /* A shared table's chunks lie in this file, which takes the place of the arena's spill file.
     * The arena then only counts the memory that is mapped. */
    fl_shared_file *file;
    /* For each chunk, whether it has matched its hash. NULL in the process that wrote the file. */
    atomic_bool *is_checked;
    atomic_long unchecked; /* the number of chunks that have not */
};

static inline int64_t fl_table_chunk_count(const fl_table *table) {
    return (int64_t)FL_VECTOR_COUNT(&table->chunks, fl_chunk);
}

/* Returns the index of the chunk that has the row. Most chunks are longer than the distance between
 * two signposts, so that is nearly always the signpost's chunk or the next. */
static inline int64_t fl_table_find_chunk(const fl_table *table, int64_t row) {
    const int64_t *first_rows = table->first_rows.data;
    int64_t index = ((const int64_t *)table->signposts.data)[(uint64_t)row / FL_ROWS_PER_SIGNPOST];
    index += row >= first_rows[index + 1];
    if (row < first_rows[index + 1])
        return index;
    return index + fl_find_start(first_rows + index, fl_table_chunk_count(table) - index, row);
}

/* Returns the offset of a chunk's heap within the chunk. */
static inline int64_t fl_table_heap_start(const fl_table *table, const fl_chunk *chunk) {
    return chunk->rows * table->row_size + (int64_t)sizeof(uint32_t);
}

/* Does for a shared table what fl_table_store does. */
FL_CHECKED fl_status fl_table_store_shared(fl_table *table, fl_bytes cells, fl_bytes heap,
                                           fl_chunk *out, fl_error *error);
/* Copies bytes of a chunk that is not in memory. */
FL_CHECKED fl_status fl_table_read_spilled(const fl_table *table, const fl_chunk *chunk,
                                           int64_t offset, void *out, size_t size, fl_error *error);

/* What table.c and shared.c both know of a table. */
#pragma once

#include <stdatomic.h>

#include "order/split.h"
#include "table/table.h"

struct fl_table {
    int64_t row_size;
    fl_arena *arena;
    fl_vector chunks, first_rows; /* an fl_chunk for each chunk, and its first row as int64_t */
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

/* Returns the index of the chunk that has the row. */
static inline int64_t fl_table_find_chunk(const fl_table *table, int64_t row) {
    return fl_find_start(table->first_rows.data, fl_table_chunk_count(table), row);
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

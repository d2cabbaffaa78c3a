#include "table/table.h"

#include <stdlib.h>

#include "io/cache/spill.h"
#include "table/internal.h"

/* Spilled rows that are at most this many rows apart are read back together. */
enum { LARGEST_GAP = 16 };

fl_status fl_table_create(int columns, int64_t memory_limit, fl_table **out, fl_error *error) {
    fl_table *table = calloc(1, sizeof *table);
    fl_status status =
        table ? fl_arena_create(memory_limit, &table->arena, error) : FL_OUT_OF_MEMORY(error);
    if (status != FL_OK) {
        free(table);
        return status;
    }
    table->row_size = (columns + 1) * (int64_t)sizeof(fl_cell);
    *out = table;
    return FL_OK;
}

void fl_table_destroy(fl_table *table) {
    if (!table)
        return;
    fl_arena_destroy(table->arena);
    fl_shared_file_close(table->file);
    free(table->is_checked);
    fl_vector_free(&table->chunks);
    fl_vector_free(&table->first_rows);
    fl_vector_free(&table->signposts);
    free(table);
}

fl_status fl_table_store(fl_table *table, fl_bytes cells, fl_bytes heap, fl_chunk *out,
                         fl_error *error) {
    out->rows = (int64_t)cells.size / table->row_size;
    out->size = (int64_t)(cells.size + heap.size);
    if (table->file)
        return fl_table_store_shared(table, cells, heap, out, error);
    return fl_arena_store(table->arena, (fl_bytes[]){cells, heap}, 2, &out->spot, error);
}

fl_status fl_table_append(fl_table *table, fl_chunk chunk, fl_error *error) {
    int64_t index = fl_table_chunk_count(table);
    if (index == 0)
        fl_vector_add(&table->first_rows, &table->rows, sizeof table->rows);
    for (int64_t row = fl_round_up(table->rows, FL_ROWS_PER_SIGNPOST);
         row < table->rows + chunk.rows; row += FL_ROWS_PER_SIGNPOST)
        fl_vector_add(&table->signposts, &index, sizeof index);
    table->rows += chunk.rows;
    fl_vector_add(&table->chunks, &chunk, sizeof chunk);
    fl_vector_add(&table->first_rows, &table->rows, sizeof table->rows);
    FL_TRY(fl_vector_check(&table->chunks, error));
    FL_TRY(fl_vector_check(&table->signposts, error));
    return fl_vector_check(&table->first_rows, error);
}

bool fl_table_is_in_memory(const fl_table *table) {
    for (int64_t i = 0; i < fl_table_chunk_count(table); i++)
        if (!fl_spot_address(((const fl_chunk *)table->chunks.data)[i].spot))
            return false;
    return true;
}

bool fl_table_locate(const fl_table *table, const int64_t *rows, int64_t count,
                     const fl_cell **cells, const uint8_t **chunk_heaps) {
    for (int64_t i = 0; i < count; i++) {
        int64_t index = fl_table_find_chunk(table, rows[i]);
        const fl_chunk *chunk = (const fl_chunk *)table->chunks.data + index;
        const uint8_t *data = fl_spot_address(chunk->spot);
        if (!data)
            return false;
        int64_t row = rows[i] - ((const int64_t *)table->first_rows.data)[index];
        cells[i] = (const fl_cell *)(data + row * table->row_size) - FL_HEAP_OFFSET_CELL;
        chunk_heaps[i] = data + fl_table_heap_start(table, chunk);
    }
    return true;
}

/* Consecutive rows of a tile that lie in one chunk, in ascending order and close together. */
typedef struct cluster {
    const fl_chunk *chunk;
    int64_t first_row; /* the first row of the chunk, not of the cluster */
    const int64_t *rows;
    int64_t count;
} cluster;

static cluster find_cluster(const fl_table *table, const int64_t *rows, int64_t count) {
    const int64_t *first_rows = table->first_rows.data;
    int64_t index = fl_table_find_chunk(table, rows[0]);
    cluster found = {.chunk = (const fl_chunk *)table->chunks.data + index,
                     .first_row = first_rows[index],
                     .rows = rows,
                     .count = 1};
    while (found.count < count && rows[found.count] < found.first_row + found.chunk->rows &&
           (uint64_t)(rows[found.count] - rows[found.count - 1]) <= LARGEST_GAP)
        found.count++;
    return found;
}

fl_status fl_table_read_spilled(const fl_table *table, const fl_chunk *chunk, int64_t offset,
                                void *out, size_t size, fl_error *error) {
    if (!table->file)
        return fl_arena_read(table->arena, chunk->spot, offset, out, size, error);
    return fl_spill_read(fl_shared_file_descriptor(table->file),
                         fl_spot_offset(chunk->spot) + offset, out, size, error);
}

/* Appends a spilled cluster's cells and heap to `bytes`. Sets cells_at[i] and heaps_at[i] to the
 * offsets in `bytes` of each row's cells and heap. */
static fl_status read_back(const fl_table *table, cluster near, fl_vector *bytes, size_t *cells_at,
                           size_t *heaps_at, fl_error *error) {
    int64_t first = near.rows[0], spanned = near.rows[near.count - 1] + 1 - first;
    size_t start = bytes->size, size = (size_t)(spanned * table->row_size) + sizeof(uint32_t);
    uint8_t *cells = fl_vector_extend(bytes, size);
    if (!cells)
        return FL_OUT_OF_MEMORY(error);
    FL_TRY(fl_table_read_spilled(table, near.chunk, (first - near.first_row) * table->row_size,
                                 cells, size, error));
    uint32_t heap_first = *(uint32_t *)cells;
    uint32_t heap_size = *(uint32_t *)(cells + spanned * table->row_size) - heap_first;
    for (int64_t i = 0; i < near.count; i++) {
        size_t row = (size_t)((near.rows[i] - first) * table->row_size);
        cells_at[i] = start + row;
        heaps_at[i] = start + size + *(uint32_t *)(cells + row) - heap_first;
    }
    uint8_t *heap = fl_vector_extend(bytes, (size_t)fl_round_up(heap_size, sizeof(fl_cell)));
    if (!heap)
        return FL_OUT_OF_MEMORY(error);
    return fl_table_read_spilled(table, near.chunk,
                                 fl_table_heap_start(table, near.chunk) + heap_first, heap,
                                 heap_size, error);
}

fl_status fl_table_find(const fl_table *table, const int64_t *rows, int64_t count,
                        fl_table_rows *out, fl_error *error) {
    size_t cells_at[FL_TILE] = {0}, heaps_at[FL_TILE] = {0};
    out->read_back.size = 0;
    for (int64_t done = 0; done < count;) {
        cluster near = find_cluster(table, rows + done, count - done);
        const uint8_t *data = fl_spot_address(near.chunk->spot);
        if (!data)
            FL_TRY(
                read_back(table, near, &out->read_back, cells_at + done, heaps_at + done, error));
        for (int64_t end = done + near.count; done < end; done++) {
            out->cells[done] = NULL;
            if (!data)
                continue;
            const uint8_t *row = data + (rows[done] - near.first_row) * table->row_size;
            for (int64_t ahead = 0; ahead < fl_min(table->row_size, 4 * FL_ALIGNMENT);
                 ahead += FL_ALIGNMENT)
                __builtin_prefetch(row + ahead);
            out->cells[done] = (const fl_cell *)row;
            out->heaps[done] = data + fl_table_heap_start(table, near.chunk);
        }
    }
    for (int64_t i = 0; i < count; i++) {
        if (out->cells[i]) {
            out->heaps[i] += *out->cells[i]++;
        } else {
            out->cells[i] =
                (const fl_cell *)((const uint8_t *)out->read_back.data + cells_at[i]) + 1;
            out->heaps[i] = (const uint8_t *)out->read_back.data + heaps_at[i];
        }
    }
    return FL_OK;
}

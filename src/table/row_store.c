#include "table/row_store.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "io/cache/spill.h"

/* These allow enough cache misses in flight to keep the memory bus busy, while the rows still fit
 * in the L1 cache. */
enum { ROWS_AT_ONCE = 32, BYTES_PREFETCHED = 256 };

struct fl_row_store {
    fl_references references;
    int column_count;
    int64_t row_size, rows_in_memory;
    fl_buffer *memory;
    int spill;
};

fl_status fl_row_store_create(const fl_schema *schema, int64_t rows, int64_t memory_limit,
                              fl_row_store **out, fl_error *error) {
    fl_row_store *row_store = calloc(1, sizeof *row_store);
    if (!row_store)
        return FL_OUT_OF_MEMORY(error);
    row_store->spill = FL_NO_SPILL;
    row_store->column_count = fl_schema_count(schema);
    for (int i = 0; i < row_store->column_count; i++)
        row_store->row_size += fl_column_row_cost(fl_schema_type(schema, i), true);
    row_store->rows_in_memory = fl_min(rows, memory_limit / fl_max(row_store->row_size, 1));
    fl_status status = fl_buffer_create(NULL, row_store->rows_in_memory * row_store->row_size,
                                        &row_store->memory, error);
    if (status == FL_OK && row_store->rows_in_memory < rows)
        status = fl_spill_open(&row_store->spill, error);
    if (status == FL_OK)
        *out = row_store;
    else
        fl_row_store_release(row_store);
    return status;
}

fl_row_store *fl_row_store_retain(fl_row_store *row_store) {
    if (row_store)
        fl_reference_add(&row_store->references);
    return row_store;
}

void fl_row_store_release(fl_row_store *row_store) {
    if (!row_store || !fl_reference_drop(&row_store->references))
        return;
    fl_buffer_release(row_store->memory);
    fl_spill_close(row_store->spill);
    free(row_store);
}

int64_t fl_row_store_memory(const fl_row_store *row_store) {
    return (int64_t)row_store->memory->size;
}

/* Copies short values inline, because calling memcpy would cost as much as the copy itself. */
static inline void copy_value(uint8_t *out, const uint8_t *in, int64_t size) {
    if (size >= 16 && size <= BYTES_PREFETCHED) {
        for (int64_t at = 0; at < size - 16; at += 16) {
            memcpy(out + at, in + at, 16);
            /* The fence stops the compiler from turning this loop into a call to memcpy. */
            atomic_signal_fence(memory_order_seq_cst);
        }
        memcpy(out + size - 16, in + size - 16, 16);
    } else if (size == 8) {
        memcpy(out, in, 8);
    } else if (size == 4) {
        memcpy(out, in, 4);
    } else {
        memcpy(out, in, (size_t)size);
    }
}

static void interleave(const fl_row_store *row_store, const fl_column *columns, int64_t first,
                       int64_t end, uint8_t *out) {
    for (; first < end; first += ROWS_AT_ONCE, out += ROWS_AT_ONCE * row_store->row_size) {
        int64_t count = fl_min(end - first, ROWS_AT_ONCE), offset = 0;
        for (const fl_column *column = columns; column < columns + row_store->column_count;
             column++) {
            const uint8_t *in = fl_column_slot(column, first);
            int64_t size = column->row_bytes;
            for (int64_t i = 0; i < count; i++)
                copy_value(out + i * row_store->row_size + offset, in + i * size, size);
            offset += size;
        }
    }
}

fl_status fl_row_store_write(fl_row_store *row_store, int64_t first_row, const fl_column *columns,
                             fl_error *error) {
    int64_t rows = columns->rows, held = fl_clamp(row_store->rows_in_memory - first_row, 0, rows);
    if (held > 0)
        interleave(row_store, columns, 0, held,
                   row_store->memory->data + first_row * row_store->row_size);
    if (held == rows)
        return FL_OK;
    size_t size = (size_t)((rows - held) * row_store->row_size);
    uint8_t *rest = malloc(size + 1);
    if (!rest)
        return FL_OUT_OF_MEMORY(error);
    interleave(row_store, columns, held, rows, rest);
    fl_status status = fl_spill_write(
        row_store->spill, (first_row + held - row_store->rows_in_memory) * row_store->row_size,
        rest, size, error);
    free(rest);
    return status;
}

/* This must be inlined, because GCC drops a call to a function that only prefetches. */
static inline __attribute__((always_inline)) void
prefetch_rows(const fl_row_store *row_store, const int64_t *rows, int64_t count) {
    int64_t last = fl_min(row_store->row_size, BYTES_PREFETCHED) - 1;
    for (int64_t i = 0; i < count; i++) {
        if (rows[i] >= row_store->rows_in_memory)
            continue;
        const uint8_t *row = row_store->memory->data + rows[i] * row_store->row_size;
        for (int64_t at = 0; at < last - FL_ALIGNMENT / 2; at += FL_ALIGNMENT)
            __builtin_prefetch(row + at);
        __builtin_prefetch(row + last);
    }
}

/* Gathers up to ROWS_AT_ONCE rows, starting at rows[first]. If the store has spilled, `room` must
 * have space for that many rows. */
static fl_status gather_some(const fl_row_store *row_store, const int64_t *rows, int64_t first,
                             const fl_column *columns, uint8_t *room, fl_error *error) {
    int64_t count = fl_min(columns->rows - first, ROWS_AT_ONCE), offset = 0;
    const uint8_t *found[ROWS_AT_ONCE];
    for (int64_t i = 0; i < count; i++) {
        int64_t beyond = rows[first + i] - row_store->rows_in_memory;
        found[i] = beyond < 0 ? row_store->memory->data + rows[first + i] * row_store->row_size
                              : room + i * row_store->row_size;
        if (beyond >= 0)
            FL_TRY(fl_spill_read(row_store->spill, beyond * row_store->row_size,
                                 room + i * row_store->row_size, (size_t)row_store->row_size,
                                 error));
    }
    for (const fl_column *column = columns; column < columns + row_store->column_count; column++) {
        uint8_t *out = fl_column_slot(column, first);
        int64_t size = column->row_bytes;
        for (int64_t i = 0; i < count; i++)
            copy_value(out + i * size, found[i] + offset, size);
        offset += size;
    }
    return FL_OK;
}

fl_status fl_row_store_gather(const fl_row_store *row_store, const int64_t *rows,
                              const fl_column *columns, fl_error *error) {
    uint8_t *room =
        malloc(row_store->spill == FL_NO_SPILL ? 1 : (size_t)(ROWS_AT_ONCE * row_store->row_size));
    fl_status status = room ? FL_OK : FL_OUT_OF_MEMORY(error);
    int64_t count = columns->rows;
    prefetch_rows(row_store, rows, fl_min(count, ROWS_AT_ONCE));
    for (int64_t first = 0; first < count && status == FL_OK; first += ROWS_AT_ONCE) {
        int64_t next = fl_min(first + ROWS_AT_ONCE, count);
        prefetch_rows(row_store, rows + next, fl_min(count - next, ROWS_AT_ONCE));
        status = gather_some(row_store, rows, first, columns, room, error);
    }
    free(room);
    return status;
}

#include "table/row_store.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "io/cache/spill.h"

/* Enough misses in flight to keep the memory busy, and few enough to stay in the nearest cache. */
enum { ROWS_AT_ONCE = 32, BYTES_PREFETCHED = 256 };

struct fl_packed {
    fl_references references;
    int column_count;
    int64_t row_size, rows_in_memory;
    fl_buffer *memory;
    int spill;
};

fl_status fl_packed_create(const fl_schema *schema, int64_t rows, int64_t memory_limit,
                           fl_packed **out, fl_error *error) {
    fl_packed *packed = calloc(1, sizeof *packed);
    if (!packed)
        return FL_OUT_OF_MEMORY(error);
    packed->spill = FL_NO_SPILL;
    packed->column_count = fl_schema_count(schema);
    for (int i = 0; i < packed->column_count; i++)
        packed->row_size += fl_column_row_cost(fl_schema_type(schema, i), true);
    packed->rows_in_memory = fl_min(rows, memory_limit / fl_max(packed->row_size, 1));
    fl_status status =
        fl_buffer_create(NULL, packed->rows_in_memory * packed->row_size, &packed->memory, error);
    if (status == FL_OK && packed->rows_in_memory < rows)
        status = fl_spill_open(&packed->spill, error);
    if (status == FL_OK)
        *out = packed;
    else
        fl_packed_release(packed);
    return status;
}

fl_packed *fl_packed_retain(fl_packed *packed) {
    if (packed)
        fl_reference_add(&packed->references);
    return packed;
}

void fl_packed_release(fl_packed *packed) {
    if (!packed || !fl_reference_drop(&packed->references))
        return;
    fl_buffer_release(packed->memory);
    fl_spill_close(packed->spill);
    free(packed);
}

int64_t fl_packed_memory(const fl_packed *packed) { return (int64_t)packed->memory->size; }

/* For a row's worth of bytes, a call to memcpy costs as much as the copy. */
static inline void copy_value(uint8_t *out, const uint8_t *in, int64_t size) {
    if (size >= 16 && size <= BYTES_PREFETCHED) {
        for (int64_t at = 0; at < size - 16; at += 16) {
            memcpy(out + at, in + at, 16);
            atomic_signal_fence(
                memory_order_seq_cst); /* or the compiler makes a call of the loop */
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

static void interleave(const fl_packed *packed, const fl_column *columns, int64_t first,
                       int64_t end, uint8_t *out) {
    for (; first < end; first += ROWS_AT_ONCE, out += ROWS_AT_ONCE * packed->row_size) {
        int64_t count = fl_min(end - first, ROWS_AT_ONCE), offset = 0;
        for (const fl_column *column = columns; column < columns + packed->column_count; column++) {
            const uint8_t *in = fl_column_slot(column, first);
            int64_t size = column->row_bytes;
            for (int64_t i = 0; i < count; i++)
                copy_value(out + i * packed->row_size + offset, in + i * size, size);
            offset += size;
        }
    }
}

fl_status fl_packed_write(fl_packed *packed, int64_t first_row, const fl_column *columns,
                          fl_error *error) {
    int64_t rows = columns->rows, held = fl_clamp(packed->rows_in_memory - first_row, 0, rows);
    if (held > 0)
        interleave(packed, columns, 0, held, packed->memory->data + first_row * packed->row_size);
    if (held == rows)
        return FL_OK;
    size_t size = (size_t)((rows - held) * packed->row_size);
    uint8_t *rest = malloc(size + 1);
    if (!rest)
        return FL_OUT_OF_MEMORY(error);
    interleave(packed, columns, held, rows, rest);
    fl_status status = fl_spill_write(
        packed->spill, (first_row + held - packed->rows_in_memory) * packed->row_size, rest, size,
        error);
    free(rest);
    return status;
}

/* GCC drops a call to a function that only prefetches. */
static inline __attribute__((always_inline)) void
prefetch_rows(const fl_packed *packed, const int64_t *rows, int64_t count) {
    int64_t last = fl_min(packed->row_size, BYTES_PREFETCHED) - 1;
    for (int64_t i = 0; i < count; i++) {
        if (rows[i] >= packed->rows_in_memory)
            continue;
        const uint8_t *row = packed->memory->data + rows[i] * packed->row_size;
        for (int64_t at = 0; at < last - FL_ALIGNMENT / 2; at += FL_ALIGNMENT)
            __builtin_prefetch(row + at);
        __builtin_prefetch(row + last);
    }
}

/* `room` has space for ROWS_AT_ONCE rows, if any are spilled. */
static fl_status gather_some(const fl_packed *packed, const int64_t *rows, int64_t first,
                             const fl_column *columns, uint8_t *room, fl_error *error) {
    int64_t count = fl_min(columns->rows - first, ROWS_AT_ONCE), offset = 0;
    const uint8_t *found[ROWS_AT_ONCE];
    for (int64_t i = 0; i < count; i++) {
        int64_t beyond = rows[first + i] - packed->rows_in_memory;
        found[i] = beyond < 0 ? packed->memory->data + rows[first + i] * packed->row_size
                              : room + i * packed->row_size;
        if (beyond >= 0)
            FL_TRY(fl_spill_read(packed->spill, beyond * packed->row_size,
                                 room + i * packed->row_size, (size_t)packed->row_size, error));
    }
    for (const fl_column *column = columns; column < columns + packed->column_count; column++) {
        uint8_t *out = fl_column_slot(column, first);
        int64_t size = column->row_bytes;
        for (int64_t i = 0; i < count; i++)
            copy_value(out + i * size, found[i] + offset, size);
        offset += size;
    }
    return FL_OK;
}

fl_status fl_packed_gather(const fl_packed *packed, const int64_t *rows, const fl_column *columns,
                           fl_error *error) {
    uint8_t *room =
        malloc(packed->spill == FL_NO_SPILL ? 1 : (size_t)(ROWS_AT_ONCE * packed->row_size));
    fl_status status = room ? FL_OK : FL_OUT_OF_MEMORY(error);
    int64_t count = columns->rows;
    prefetch_rows(packed, rows, fl_min(count, ROWS_AT_ONCE));
    for (int64_t first = 0; first < count && status == FL_OK; first += ROWS_AT_ONCE) {
        int64_t next = fl_min(first + ROWS_AT_ONCE, count);
        prefetch_rows(packed, rows + next, fl_min(count - next, ROWS_AT_ONCE));
        status = gather_some(packed, rows, first, columns, room, error);
    }
    free(room);
    return status;
}

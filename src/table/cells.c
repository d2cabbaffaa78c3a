/* Converts a table's cells to the values of columns. This implements fl_table_read. */
#include "kernels/fields.h"
#include "kernels/kernels.h"
#include "table/table.h"

static int64_t integer_at(const uint8_t *at) {
    int64_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

static double real_in_heap(const uint8_t *heap, fl_cell cell) {
    const uint8_t *at = heap + fl_cell_offset(cell);
    double value;
    memcpy(&value, at, sizeof value);
    return fl_cell_tag(cell) == FL_CELL_INT64 ? (double)integer_at(at) : value;
}

static void read_reals(const fl_table_rows *rows, int index, fl_slots tile, fl_column *column) {
    double room[FL_TILE];
    bool in_place = column->type.dtype == FL_FLOAT64 && fl_slots_are_adjacent(tile);
    double *values = in_place ? fl_column_slot(column, tile.items[0]) : room;
    bool any_long = fl_field_kernels_for(fl_best_tiers())
                        .expand_decimals(values, rows->cells, (size_t)index, (size_t)tile.count);
    for (int64_t i = 0; any_long && i < tile.count; i++)
        if (fl_cell_is_long_number(rows->cells[i][index]))
            values[i] = real_in_heap(rows->heaps[i], rows->cells[i][index]);
    if (!in_place)
        fl_tile_put(column, tile, values, FL_FLOAT64);
}

static void read_integers(const fl_table_rows *rows, int index, fl_slots tile, fl_column *column) {
    int64_t values[FL_TILE];
    for (int64_t i = 0; i < tile.count; i++) {
        fl_cell cell = rows->cells[i][index];
        unsigned tag = fl_cell_tag(cell);
        /* In a column of integers the only possible FL_CELL_FLOAT64 is -0, which becomes 0. */
        values[i] = tag == 0 ? fl_cell_digits(cell) : 0;
        if (tag == FL_CELL_INT64)
            values[i] = integer_at(rows->heaps[i] + fl_cell_offset(cell));
        if (column->missing)
            column->missing[tile.items[i]] = tag == FL_CELL_NULL;
    }
    fl_tile_put(column, tile, values, column->type.dtype == FL_UINT64 ? FL_UINT64 : FL_INT64);
}

static fl_status read_texts(const fl_table_rows *rows, int index, fl_slots tile, fl_column *column,
                            fl_error *error) {
    fl_bytes texts[FL_TILE];
    for (int64_t i = 0; i < tile.count; i++) {
        fl_cell cell = rows->cells[i][index];
        texts[i] = (fl_bytes){0};
        if (fl_cell_tag(cell) != FL_CELL_TEXT)
            continue;
        const uint8_t *at = rows->heaps[i] + fl_cell_offset(cell);
        uint32_t size;
        memcpy(&size, at, sizeof size);
        texts[i] = (fl_bytes){at + sizeof size, size};
    }
    return fl_column_set_strings(column, tile.items, texts, tile.count, error);
}

fl_status fl_table_read(const fl_table *table, const int64_t *rows, fl_slots slots,
                        fl_column *const *columns, int column_count, fl_error *error) {
    fl_table_rows found;
    found.read_back = (fl_vector){0};
    fl_status status = FL_OK;
    for (int64_t first = 0; first < slots.count && status == FL_OK; first += FL_TILE) {
        fl_slots tile = fl_tile_from(slots, first);
        status = fl_table_find(table, rows + first, tile.count, &found, error);
        for (int i = 0; i < column_count && status == FL_OK; i++) {
            if (!columns[i])
                continue;
            if (columns[i]->type.dtype == FL_TEXT)
                status = read_texts(&found, i, tile, columns[i], error);
            else if (fl_dtype_is_float(columns[i]->type.dtype))
                read_reals(&found, i, tile, columns[i]);
            else
                read_integers(&found, i, tile, columns[i]);
        }
    }
    fl_vector_free(&found.read_back);
    return status;
}

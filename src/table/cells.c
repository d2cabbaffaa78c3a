/* Converts a table's cells to the values of columns. This also implements fl_table_read. */
#include "table/cells.h"

#include "kernels/kernels.h"
#include "kernels/tables/fields.h"

fl_bytes fl_cell_key(const fl_cell *cell, const uint8_t *heap, fl_dtype dtype, fl_key_room *room) {
    if (dtype == FL_TEXT || fl_cell_tag(*cell) == FL_CELL_NULL)
        return fl_cell_text(cell, heap);
    return dtype == FL_FLOAT64
               ? fl_key_of_number(&(double){fl_cell_real(*cell, heap, dtype)}, FL_FLOAT64, room)
               : fl_key_of_number(&(int64_t){fl_cell_integer(*cell, heap)}, FL_INT64, room);
}

void fl_cells_to_reals(double *out, const fl_table_rows *rows, int64_t count, int index,
                       fl_dtype dtype) {
    bool any_long = fl_field_kernels_for(fl_best_tiers())
                        .expand_decimals(out, rows->cells, (size_t)index, (size_t)count);
    for (int64_t i = 0; any_long && i < count; i++)
        if (fl_cell_is_long_number(rows->cells[i][index]))
            out[i] = fl_cell_real(rows->cells[i][index], rows->heaps[i], dtype);
}

static void read_reals(const fl_table_rows *rows, int index, fl_slots tile, fl_column *column) {
    double room[FL_TILE];
    bool in_place = column->type.dtype == FL_FLOAT64 && fl_slots_are_adjacent(tile);
    double *values = in_place ? fl_column_slot(column, tile.items[0]) : room;
    fl_cells_to_reals(values, rows, tile.count, index, FL_FLOAT64);
    if (!in_place)
        fl_tile_put(column, tile, values, FL_FLOAT64);
}

static void read_integers(const fl_table_rows *rows, int index, fl_slots tile, fl_column *column) {
    int64_t values[FL_TILE];
    for (int64_t i = 0; i < tile.count; i++) {
        values[i] = fl_cell_integer(rows->cells[i][index], rows->heaps[i]);
        if (column->missing)
            column->missing[tile.items[i]] = fl_cell_tag(rows->cells[i][index]) == FL_CELL_NULL;
    }
    fl_tile_put(column, tile, values, column->type.dtype == FL_UINT64 ? FL_UINT64 : FL_INT64);
}

static fl_status read_texts(const fl_table_rows *rows, int index, fl_slots tile, fl_column *column,
                            fl_error *error) {
    fl_bytes texts[FL_TILE];
    for (int64_t i = 0; i < tile.count; i++)
        texts[i] = fl_cell_text(rows->cells[i] + index, rows->heaps[i]);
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

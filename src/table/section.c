#include "table/section.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "kernels/kernels.h"
#include "kernels/tables/stripes.h"
#include "table/cells.h"

_Static_assert(+FL_TILE <= +FL_STRIPE_ROWS, "A tile must fit in a stripe.");

static bool needs(const fl_summarised_column *column, unsigned flag) {
    return column->summary->needs & flag;
}

bool fl_section_can_summarise(const fl_summarised_column *column) {
    return fl_cells_hold_exactly(column->dtype) && !needs(column, FL_NEEDS_VALUES);
}

/* ---- Moments */

/* Measures a column that the kernel cannot, because it has nulls or long numbers. */
static bool measure_slowly(const fl_summarised_column *column, const fl_table_rows *rows,
                           int64_t count, fl_moments *out) {
    double values[FL_TILE];
    fl_cells_to_reals(values, rows, count, column->index, column->dtype);
    return fl_moments_of_tile(values, count, out);
}

/* Returns how many of the columns from `first` on lie in one stripe. */
static int count_in_stripe(const fl_section *section, int first) {
    const fl_summarised_column *columns = section->columns;
    int end = first + 1;
    while (end < section->column_count &&
           columns[end].index < columns[first].index + FL_STRIPE_WIDTH)
        end++;
    return end - first;
}

static bool measure_stripe(const fl_summarised_column *columns, int column_count,
                           const fl_table_rows *rows, int64_t count, fl_moments *out) {
    fl_stripe stripe = {rows->cells, (size_t)count, (size_t)columns->index,
                        (size_t)(columns[column_count - 1].index + 1 - columns->index)};
    fl_stripe_moments found;
    bool is_measured = count % FL_PARTIAL_SUMS == 0;
    if (is_measured)
        fl_stripe_kernels_for(fl_best_tiers())->measure(&found, stripe);
    for (int i = 0; i < column_count; i++) {
        int lane = columns[i].index - columns->index;
        if (!needs(&columns[i], FL_NEEDS_MOMENTS))
            continue;
        if (is_measured && !isnan(found.mean[lane]))
            out[i] = (fl_moments){(double)count, found.mean[lane], found.squares[lane],
                                  found.lowest[lane], found.highest[lane]};
        else if (!measure_slowly(&columns[i], rows, count, &out[i]))
            return false;
    }
    return true;
}

static fl_status add_moments(fl_section *section, const fl_table_rows *rows, int64_t count,
                             fl_error *error) {
    fl_moments *out =
        fl_vector_extend(&section->moments, (size_t)section->column_count * sizeof *out);
    if (!out)
        return FL_OUT_OF_MEMORY(error);
    for (int first = 0, width; first < section->column_count; first += width) {
        bool is_wanted = needs(&section->columns[first], FL_NEEDS_MOMENTS);
        width = is_wanted ? count_in_stripe(section, first) : 1;
        if (is_wanted && !measure_stripe(section->columns + first, width, rows, count, out + first))
            return FL_FAIL(error, FL_DECLINED, "a value is infinite");
    }
    return FL_OK;
}

/* ---- Tallies */

static fl_status add_cell(fl_tally *tally, const fl_cell *cell, const uint8_t *heap, fl_dtype dtype,
                          int64_t times, fl_error *error) {
    fl_key_room room;
    fl_bytes key = fl_cell_key(cell, heap, dtype, &room);
    return key.data ? fl_tally_add(tally, key, times, error) : FL_OK;
}

/* A cell that holds its own value is counted in a small array, so the tally sees it only once. */
static fl_status add_keys(fl_tally *tally, const fl_summarised_column *column,
                          const fl_table_rows *rows, int64_t count, fl_error *error) {
    fl_cell cells[FL_REMEMBERED_CELLS] = {0};
    int32_t times[FL_REMEMBERED_CELLS] = {0};
    for (int64_t row = 0; row < count; row++) {
        const fl_cell *cell = rows->cells[row] + column->index;
        size_t place = fl_cell_place(*cell);
        if (fl_cell_is_in_heap(*cell) || (cells[place] != *cell && times[place] > 0)) {
            FL_TRY(add_cell(tally, cell, rows->heaps[row], column->dtype, 1, error));
        } else {
            cells[place] = *cell;
            times[place]++;
        }
    }
    for (size_t place = 0; place < FL_REMEMBERED_CELLS; place++)
        if (times[place] > 0)
            FL_TRY(
                add_cell(tally, &cells[place], rows->heaps[0], column->dtype, times[place], error));
    return FL_OK;
}

/* ---- The section */

fl_status fl_section_add_tile(fl_section *section, const fl_table_rows *rows, int64_t count,
                              fl_error *error) {
    if (!section->tallies)
        section->tallies = calloc((size_t)section->column_count, sizeof(fl_tally));
    if (!section->tallies)
        return FL_OUT_OF_MEMORY(error);
    FL_TRY(add_moments(section, rows, count, error));
    for (int i = 0; i < section->column_count; i++)
        if (needs(&section->columns[i], FL_NEEDS_TALLY))
            FL_TRY(add_keys(&section->tallies[i], &section->columns[i], rows, count, error));
    section->rows += count;
    return FL_OK;
}

fl_status fl_section_report(const fl_section *section, fl_error *error) {
    const fl_moments *moments = section->moments.data;
    for (int64_t first = 0; first < section->rows; first += FL_TILE)
        for (int i = 0; i < section->column_count; i++, moments++)
            if (needs(&section->columns[i], FL_NEEDS_MOMENTS))
                FL_TRY(fl_summary_add_moments(section->columns[i].summary, *moments,
                                              fl_min(section->rows - first, FL_TILE), error));
    for (int i = 0; i < section->column_count; i++)
        if (needs(&section->columns[i], FL_NEEDS_TALLY))
            FL_TRY(fl_summary_add_tally(section->columns[i].summary, &section->tallies[i],
                                        section->rows, error));
    return FL_OK;
}

void fl_section_clear(fl_section *section) {
    for (int i = 0; section->tallies && i < section->column_count; i++)
        fl_tally_free(&section->tallies[i]);
    free(section->tallies);
    fl_vector_free(&section->moments);
    *section = (fl_section){section->columns, section->column_count};
}

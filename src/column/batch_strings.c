/* Sets a whole column of an open batch to strings, or to lists of strings. Setting them one by one
 * would cost each string a buffer of its own, which is many times the size of a short string. */
#include <stdlib.h>

#include "base/numbers.h"
#include "column/batch.h"
#include "column/numbers.h"
#include "feedline_front.h"

/* Cuts the next `count` strings from the front of `rest`. */
static void take_strings(fl_joined_strings *rest, int64_t count, fl_bytes *strings) {
    for (int64_t i = 0; i < count; i++) {
        int64_t size = *rest->sizes++;
        strings[i] = size < 0 ? (fl_bytes){0} : (fl_bytes){rest->data, (size_t)size};
        rest->data += strings[i].size;
    }
}

static fl_status set_single_strings(fl_column *cells, fl_joined_strings rest, fl_error *error) {
    enum { ROWS_IN_BUFFER = 4 * FL_TILE };
    for (int64_t first = 0; first < cells->rows; first += ROWS_IN_BUFFER) {
        int64_t rows[ROWS_IN_BUFFER], count = fl_min(cells->rows - first, ROWS_IN_BUFFER);
        fl_bytes strings[ROWS_IN_BUFFER];
        for (int64_t i = 0; i < count; i++)
            rows[i] = first + i;
        take_strings(&rest, count, strings);
        FL_TRY(fl_column_set_strings(cells, rows, strings, count, error));
    }
    return FL_OK;
}

static fl_status set_list(fl_column *cells, int64_t row, fl_joined_strings *rest, fl_error *error) {
    int64_t count = rest->lengths[row];
    fl_bytes *strings = calloc((size_t)count + 1, sizeof *strings + sizeof(bool));
    if (!strings)
        return FL_OUT_OF_MEMORY(error);
    take_strings(rest, count, strings);
    bool *missing = (bool *)(strings + count), any_missing = false;
    for (int64_t i = 0; i < count; i++)
        any_missing |= missing[i] = !strings[i].data;
    fl_status status =
        fl_column_set_list(cells, row, strings, count, any_missing ? missing : NULL, error);
    free(strings);
    return status;
}

/* A null row keeps its rank, which shows that the column holds lists even if every row is null. */
static fl_status set_lists(fl_column *cells, fl_joined_strings rest, fl_error *error) {
    for (int64_t row = 0; row < cells->rows; row++) {
        if (rest.lengths[row] >= 0)
            FL_TRY(set_list(cells, row, &rest, error));
        else
            fl_column_cell(cells, row)->ndim = 1;
    }
    return FL_OK;
}

fl_status fl_batch_set_strings(fl_batch *batch, const char *name, const fl_joined_strings *strings,
                               fl_error *error) {
    if (batch->kind != FL_BATCH_OPEN || fl_batch_find(batch, name) >= 0)
        return FL_REFUSE(error, "column \"%s\" cannot be set as a whole", name);
    fl_column cells;
    FL_TRY(fl_column_init(&cells, &(fl_type){.dtype = strings->dtype}, batch->rows, false, NULL,
                          error));
    fl_status status = (strings->lengths ? set_lists : set_single_strings)(&cells, *strings, error);
    for (int64_t row = 0; row < batch->rows; row++)
        fl_column_cell(&cells, row)->dtype = strings->dtype;
    if (status == FL_OK)
        return fl_batch_adopt(batch, name, &cells, error);
    fl_column_free(&cells);
    return status;
}

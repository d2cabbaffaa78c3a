#include "order/draws.h"

#include <math.h>
#include <stdlib.h>

#include "base/hash.h"
#include "order/split.h"

static int64_t strip_width(const fl_draws *draws) {
    return (INT64_C(1) << 62) / fl_max(draws->count, 1);
}

static int64_t line_length(const fl_draws *draws) { return strip_width(draws) * draws->count; }

fl_status fl_draws_init(fl_draws *draws, const double *weights, int64_t rows, int64_t count,
                        fl_error *error) {
    *draws =
        (fl_draws){.count = count, .rows = rows, .starts = calloc((size_t)rows, sizeof(int64_t))};
    if (!draws->starts)
        return FL_OUT_OF_MEMORY(error);
    double largest = 0, total = 0, before = 0;
    for (int64_t row = 0; row < rows; row++)
        largest = fmax(largest, weights[row]);
    for (int64_t row = 0; row < rows; row++)
        total += weights[row] / largest;
    int64_t length = line_length(draws);
    for (int64_t row = 0; row < rows; before += weights[row++] / largest)
        draws->starts[row] =
            before == total ? length : fl_min((int64_t)(before / total * (double)length), length);
    return FL_OK;
}

fl_status fl_draws_reorder(const fl_draws *draws, const int64_t *rows, fl_draws *out,
                           fl_error *error) {
    *out = *draws;
    out->starts = calloc((size_t)draws->rows, sizeof *out->starts);
    if (!out->starts)
        return FL_OUT_OF_MEMORY(error);
    for (int64_t i = 0; i + 1 < draws->rows; i++) {
        int64_t end = rows[i] + 1 < draws->rows ? draws->starts[rows[i] + 1] : line_length(draws);
        out->starts[i + 1] = out->starts[i] + end - draws->starts[rows[i]];
    }
    return FL_OK;
}

int64_t fl_draws_row(const fl_draws *draws, int64_t draw, uint64_t key) {
    int64_t width = strip_width(draws);
    fl_random random = {fl_hash(key, (uint64_t)draw)};
    return fl_find_start(draws->starts, draws->rows,
                         draw * width + fl_random_below(&random, width));
}

int64_t fl_draws_before(const fl_draws *draws, int64_t row, uint64_t key) {
    int64_t draw = row < draws->rows ? draws->starts[row] / strip_width(draws) : draws->count;
    return draw + (draw < draws->count && fl_draws_row(draws, draw, key) < row);
}

bool fl_draws_are_sound(const fl_draws *draws) {
    for (int64_t row = 1; row < draws->rows; row++)
        if (draws->starts[row] < draws->starts[row - 1])
            return false;
    return draws->rows > 0 && draws->starts[0] == 0 &&
           draws->starts[draws->rows - 1] <= line_length(draws);
}

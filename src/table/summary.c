/* Each tile's moments are computed about its own mean and then merged, as Chan, Golub and LeVeque
 * describe, so large sums are never subtracted. The additions happen in a fixed order, so the
 * results are the same to the last bit. */
#include "table/summary.h"

#include <math.h>

#include "base/hash.h"
#include "base/numbers.h"
#include "kernels/tables/stripes.h"

/* The kernel that measures a stripe must give the same bits as moments_of_many. */
enum { LANES = FL_PARTIAL_SUMS };

static void merge(fl_moments *all, fl_moments more) {
    if (all->count == 0 || more.count == 0) {
        *all = all->count == 0 ? more : *all;
        return;
    }
    double count = all->count + more.count, distance = more.mean - all->mean;
    all->squares += more.squares + distance * distance * (all->count * more.count / count);
    all->mean += distance * (more.count / count);
    all->count = count;
    all->lowest = more.lowest < all->lowest ? more.lowest : all->lowest;
    all->highest = more.highest > all->highest ? more.highest : all->highest;
}

static fl_moments moments_of_one(double value, double times) {
    return (fl_moments){.count = times, .mean = value, .lowest = value, .highest = value};
}

/* `count` must be a multiple of LANES. If any value is not finite, neither is the mean. */
static fl_moments moments_of_many(const double *values, int64_t count) {
    double origin = values[0], sums[LANES] = {0}, squares[LANES] = {0}, lows[LANES], highs[LANES];
    for (int lane = 0; lane < LANES; lane++)
        lows[lane] = highs[lane] = origin;
    for (int64_t i = 0; i < count; i += LANES) {
        for (int lane = 0; lane < LANES; lane++) {
            double value = values[i + lane];
            sums[lane] += value - origin;
            lows[lane] = lows[lane] < value ? lows[lane] : value;
            highs[lane] = highs[lane] > value ? highs[lane] : value;
        }
    }
    double mean = origin + (sums[0] + sums[1] + (sums[2] + sums[3])) / (double)count;
    for (int64_t i = 0; i < count; i += LANES)
        for (int lane = 0; lane < LANES; lane++)
            squares[lane] += (values[i + lane] - mean) * (values[i + lane] - mean);
    fl_moments found = {.count = (double)count, .mean = mean, .lowest = origin, .highest = origin};
    for (int lane = 0; lane < LANES; lane++) {
        found.squares += squares[lane];
        found.lowest = lows[lane] < found.lowest ? lows[lane] : found.lowest;
        found.highest = highs[lane] > found.highest ? highs[lane] : found.highest;
    }
    return found;
}

static fl_status refuse_infinity(int64_t row, fl_error *error) {
    return FL_FAIL(error, FL_ERROR_DATA,
                   "row %lld is infinite, so nothing can be learnt from it; leave it out with take",
                   (long long)row);
}

/* Copies the values that are not NaN, and returns their number. */
static int64_t keep_present(double *out, const double *values, int64_t count) {
    int64_t kept = 0;
    for (int64_t i = 0; i < count; i++) {
        out[kept] = values[i];
        kept += !isnan(values[i]);
    }
    return kept;
}

/* Returns `count` if there is no infinity. */
static int64_t find_infinity(const double *values, int64_t count) {
    int64_t i = 0;
    while (i < count && !isinf(values[i]))
        i++;
    return i;
}

bool fl_moments_of_tile(const double *values, int64_t count, fl_moments *out) {
    *out = count % LANES == 0 ? moments_of_many(values, count) : (fl_moments){.mean = NAN};
    if (isfinite(out->mean))
        return true;
    if (find_infinity(values, count) < count)
        return false;
    double present[FL_TILE];
    int64_t kept = keep_present(present, values, count), many = kept / LANES * LANES;
    *out = many > 0 ? moments_of_many(present, many) : (fl_moments){0};
    for (int64_t i = many; i < kept; i++)
        merge(out, moments_of_one(present[i], 1));
    return true;
}

static fl_status start_moments(fl_summary *summary, int64_t items, fl_error *error) {
    size_t size = (size_t)items * sizeof(fl_moments);
    if (summary->moments.size == 0 && fl_vector_extend(&summary->moments, size))
        memset(summary->moments.data, 0, size);
    return fl_vector_check(&summary->moments, error);
}

fl_status fl_summary_add_moments(fl_summary *summary, fl_moments moments, int64_t rows,
                                 fl_error *error) {
    FL_TRY(start_moments(summary, 1, error));
    merge(summary->moments.data, moments);
    summary->nulls += rows - (int64_t)moments.count;
    return FL_OK;
}

static fl_status add_reals(fl_summary *summary, const double *values, int64_t count,
                           int64_t first_row, fl_error *error) {
    fl_moments found;
    if (!fl_moments_of_tile(values, count, &found))
        return refuse_infinity(first_row + find_infinity(values, count), error);
    if (summary->needs & FL_NEEDS_VALUES) {
        double present[FL_TILE];
        fl_vector_add(&summary->values, present,
                      (size_t)keep_present(present, values, count) * sizeof *present);
        FL_TRY(fl_vector_check(&summary->values, error));
    }
    return fl_summary_add_moments(summary, found, count, error);
}

static fl_status add_row(fl_moments *items, const fl_array *row, int64_t number, fl_error *error) {
    int64_t size = fl_dtype_size(row->dtype), count = (int64_t)row->size / size;
    for (int64_t first = 0; first < count; first += FL_TILE) {
        double values[FL_TILE];
        int64_t taken = fl_cast(values, FL_FLOAT64, (const uint8_t *)row->data + first * size,
                                row->dtype, fl_min(count - first, FL_TILE), false);
        for (int64_t i = 0; i < taken; i++) {
            if (isinf(values[i]))
                return refuse_infinity(number, error);
            if (!isnan(values[i]))
                merge(&items[first + i], moments_of_one(values[i], 1));
        }
    }
    return FL_OK;
}

static fl_status add_numbers(fl_summary *summary, const fl_column *column, fl_slots slots,
                             int64_t first_row, fl_error *error) {
    const fl_type *type = &column->type;
    FL_TRY(start_moments(summary, fl_shape_bytes(FL_UINT8, type->ndim, type->shape), error));
    for (int64_t slot = 0; type->ndim > 0 && slot < slots.count; slot++) {
        fl_array row = fl_column_get(column, slot);
        FL_TRY(add_row(summary->moments.data, &row, first_row + slot, error));
    }
    for (int64_t first = 0; type->ndim == 0 && first < slots.count; first += FL_TILE) {
        fl_slots tile = fl_tile_from(slots, first);
        double room[FL_TILE];
        FL_TRY(add_reals(summary, fl_tile_get_reals(column, tile, room), tile.count,
                         first_row + first, error));
    }
    return FL_OK;
}

static fl_status tally_items(fl_summary *summary, const fl_column *column, fl_slots slots,
                             fl_error *error) {
    for (int64_t slot = 0; slot < slots.count; slot++) {
        fl_array list = fl_column_get(column, slot);
        for (int64_t item = 0; list.data && item < list.shape[0]; item++) {
            fl_key_room room;
            fl_bytes key = fl_key_of_item(&list, item, &room);
            summary->nulls += !key.data;
            if (key.data)
                FL_TRY(fl_tally_add(&summary->tally, key, 1, error));
        }
    }
    return FL_OK;
}

fl_status fl_summary_add(fl_summary *summary, const fl_column *column, fl_slots slots,
                         int64_t first_row, fl_error *error) {
    bool has_numbers = summary->needs & (FL_NEEDS_MOMENTS | FL_NEEDS_VALUES);
    if (has_numbers)
        FL_TRY(add_numbers(summary, column, slots, first_row, error));
    if (summary->needs & FL_NEEDS_TALLY && column->type.ndim > 0)
        return tally_items(summary, column, slots, error);
    for (int64_t slot = 0; summary->needs & FL_NEEDS_TALLY && slot < slots.count; slot++) {
        fl_key_room room;
        fl_bytes key = fl_key_at(column, slot, &room);
        summary->nulls += !key.data && !has_numbers;
        if (key.data)
            FL_TRY(fl_tally_add(&summary->tally, key, 1, error));
    }
    return FL_OK;
}

fl_status fl_summary_add_tally(fl_summary *summary, const fl_tally *tally, int64_t rows,
                               fl_error *error) {
    for (int64_t i = 0; i < fl_tally_size(tally); i++) {
        FL_TRY(
            fl_tally_add(&summary->tally, fl_tally_key(tally, i), fl_tally_times(tally, i), error));
        rows -= fl_tally_times(tally, i);
    }
    summary->nulls += summary->needs & FL_NEEDS_MOMENTS ? 0 : rows;
    return FL_OK;
}

fl_status fl_summary_fill(fl_summary *summary, const fl_array *value, fl_error *error) {
    int64_t nulls = summary->nulls;
    summary->nulls = 0;
    if (nulls > 0 && summary->moments.size > 0) {
        double number = fl_number_at(value->data, value->dtype, 0);
        merge(summary->moments.data, moments_of_one(number, (double)nulls));
    }
    fl_key_room room;
    fl_bytes key = value->dtype == FL_TEXT ? (fl_bytes){value->data, value->size}
                                           : fl_key_of_number(value->data, value->dtype, &room);
    return nulls > 0 && summary->needs & FL_NEEDS_TALLY
               ? fl_tally_add(&summary->tally, key, nulls, error)
               : FL_OK;
}

fl_moments fl_summary_moments(const fl_summary *summary, int64_t item) {
    return summary->moments.size > 0 ? ((const fl_moments *)summary->moments.data)[item]
                                     : (fl_moments){0};
}

/* Returns the value that sorting would put at index `wanted`, by quickselect. Afterwards no value
 * before that index is larger. */
static double select_value(double *values, int64_t count, int64_t wanted) {
    fl_random random = {0};
    for (int64_t low = 0, high = count - 1; low < high;) {
        double pivot = values[low + fl_random_below(&random, high + 1 - low)];
        int64_t left = low, right = high;
        while (left <= right) {
            while (values[left] < pivot)
                left++;
            while (values[right] > pivot)
                right--;
            if (left > right)
                break;
            double moved = values[left];
            values[left++] = values[right];
            values[right--] = moved;
        }
        low = wanted > right ? left : low;
        high = wanted < left ? right : high;
    }
    return values[wanted];
}

double fl_summary_median(fl_summary *summary) {
    double *values = summary->values.data;
    int64_t count = (int64_t)FL_VECTOR_COUNT(&summary->values, double);
    double upper = select_value(values, count, count / 2);
    return count % 2 ? upper : upper / 2 + select_value(values, count / 2, count / 2 - 1) / 2;
}

void fl_summary_clear(fl_summary *summary) {
    fl_vector_free(&summary->moments);
    fl_vector_free(&summary->values);
    fl_tally_free(&summary->tally);
    *summary = (fl_summary){.needs = summary->needs, .has_seen_rows = summary->has_seen_rows};
}

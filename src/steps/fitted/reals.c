#include "base/numbers.h"
#include "steps/fitted/fitted.h"

const char *fl_reals_objection(const fl_fitted *step, const fl_type *type) {
    return fl_type_is_fixed(type) ? NULL : "numbers of one shape";
}

bool fl_reals_suit(const fl_fitted *step, const fl_type *type) {
    return type->dtype != FL_BOOL && type->ndim <= 1;
}

fl_status fl_reals_bind(const fl_fitted *step, const void *state, fl_type *type, fl_error *error) {
    type->dtype = type->dtype == FL_FLOAT32 ? FL_FLOAT32 : FL_FLOAT64;
    type->nullable &= type->ndim > 0;
    return FL_OK;
}

static fl_status refuse_result(double value, fl_error *error) {
    return FL_FAIL(error, FL_ERROR_DATA, "float32 cannot hold the result, %.17g", value);
}

static fl_status run_on_tile(const fl_fitted *step, fl_column_work *work,
                             fl_real_function *function, fl_error *error) {
    fl_slots tile = fl_tile_from(work->slots, work->done);
    double room[FL_TILE], own[FL_TILE];
    bool in_place = work->out->type.dtype == FL_FLOAT64 && fl_slots_are_adjacent(tile);
    double *results = in_place ? fl_column_slot(work->out, tile.items[0]) : own;
    int64_t computed = function(step, work->state, results, fl_tile_get_reals(work->in, tile, room),
                                tile.count, 0, 0, error);
    int64_t stored =
        in_place ? computed
                 : fl_tile_put(work->out, (fl_slots){tile.items, computed}, results, FL_FLOAT64);
    work->done += stored;
    if (stored < computed)
        return refuse_result(results[stored], error);
    return computed < tile.count ? FL_ERROR_DATA : FL_OK;
}

static fl_status run_on_row(const fl_fitted *step, const fl_column_work *work,
                            fl_real_function *function, fl_error *error) {
    int64_t slot = work->slots.items[work->done];
    fl_array row = fl_column_get(work->in, slot);
    if (!row.data)
        return fl_column_set_null(work->out, slot, error);
    void *out;
    FL_TRY(fl_column_reserve(work->out, slot, row.shape, &out, error));
    fl_dtype dtype = work->out->type.dtype;
    int64_t items = (int64_t)row.size / fl_dtype_size(row.dtype);
    for (int64_t first = 0; first < items; first += FL_TILE) {
        double values[FL_TILE], results[FL_TILE];
        int64_t count = fl_cast(values, FL_FLOAT64,
                                (const uint8_t *)row.data + first * fl_dtype_size(row.dtype),
                                row.dtype, fl_min(items - first, FL_TILE), false);
        if (function(step, work->state, results, values, count, first, 1, error) < count)
            return FL_ERROR_DATA;
        int64_t stored = fl_cast((uint8_t *)out + first * fl_dtype_size(dtype), dtype, results,
                                 FL_FLOAT64, count, false);
        if (stored < count)
            return refuse_result(results[stored], error);
    }
    return FL_OK;
}

fl_status fl_reals_run(const fl_fitted *step, fl_column_work *work, fl_real_function *function,
                       fl_error *error) {
    while (work->in->type.ndim == 0 && work->done < work->slots.count)
        FL_TRY(run_on_tile(step, work, function, error));
    for (; work->done < work->slots.count; work->done++)
        FL_TRY(run_on_row(step, work, function, error));
    return FL_OK;
}

/* The source for the caller's arrays, which stay where they are and may have any strides. A row is
 * copied once, into its slot. A large row that a step reads is not copied at all. */
#include <stdlib.h>

#include "base/hash.h"
#include "column/strided.h"
#include "order/split.h"
#include "sources/memory/internal.h"

/* The identity hashes a sample of this size, which tells arrays apart without reading them whole.
 * Saved states depend on these numbers. */
enum { ROWS_HASHED = 64, NUMBERS_HASHED = 16 };

typedef struct arrays_source {
    fl_source base;
    fl_arrays given; /* `items` points to this source's own copy, in which the names are NULL */
} arrays_source;

static const uint8_t *row_at(const fl_strided_array *array, int64_t row) {
    return (const uint8_t *)array->data + row * array->strides[0];
}

static fl_status copy_column(const fl_strided_array *array, const fl_source_work *work,
                             fl_column *column, fl_error *error) {
    enum { ROWS_AHEAD = 16 };
    fl_gather how =
        fl_gather_plan(array->dtype, array->ndim - 1, array->shape + 1, array->strides + 1);
    for (int64_t i = 0; i < work->count; i++) {
        const uint8_t *row = row_at(array, work->rows[i]);
        if (i + ROWS_AHEAD < work->count)
            __builtin_prefetch(row_at(array, work->rows[i + ROWS_AHEAD]));
        bool is_aligned = (uintptr_t)row % (uintptr_t)fl_dtype_size(array->dtype) == 0;
        if (how.piece_axis == 0 && is_aligned && fl_column_borrow(column, work->slots[i], row))
            continue;
        void *out;
        FL_TRY(fl_column_reserve(column, work->slots[i], array->shape + 1, &out, error));
        fl_gather_run(&how, out, row);
    }
    return FL_OK;
}

/* NumPy marks a missing time, NaT, with the lowest int64. A row that has one becomes null. */
static fl_status find_missing_times(const fl_source_work *work, fl_column *column,
                                    fl_error *error) {
    for (int64_t i = 0; i < work->count; i++) {
        fl_array row = fl_column_get(column, work->slots[i]);
        bool is_missing = false;
        for (size_t item = 0; item < row.size / sizeof(int64_t); item++)
            is_missing |= ((const int64_t *)row.data)[item] == INT64_MIN;
        if (is_missing)
            FL_TRY(fl_column_set_null(column, work->slots[i], error));
    }
    return FL_OK;
}

static fl_status decode(const fl_source *source, fl_source_work *work, fl_error *error) {
    const fl_arrays *given = &((const arrays_source *)source)->given;
    for (size_t i = 0; i < given->count; i++) {
        if (!work->columns[i])
            continue;
        FL_TRY(copy_column(&given->items[i], work, work->columns[i], error));
        if (fl_schema_type(&source->schema, (int)i)->time.kind != FL_NOT_TIME)
            FL_TRY(find_missing_times(work, work->columns[i], error));
    }
    return FL_OK;
}

static uint64_t hash_array(uint64_t hash, const fl_strided_array *array) {
    hash = fl_hash_bytes(fl_hash(hash, array->dtype), array->shape,
                         (size_t)array->ndim * sizeof(int64_t));
    int64_t numbers = fl_shape_bytes(FL_UINT8, array->ndim - 1, array->shape + 1);
    int64_t rows = fl_min(array->shape[0], ROWS_HASHED), samples = fl_min(numbers, NUMBERS_HASHED);
    for (int64_t i = 0; array->data && i < rows * samples; i++) {
        const uint8_t *at = row_at(array, fl_split_part(array->shape[0], rows, i / samples).start);
        int64_t index = fl_split_part(numbers, samples, i % samples).start;
        for (int axis = array->ndim - 1; axis > 0; index /= array->shape[axis--])
            at += index % array->shape[axis] * array->strides[axis];
        hash = fl_hash_bytes(hash, at, (size_t)fl_dtype_size(array->dtype));
    }
    return hash;
}

static fl_status add_array(fl_source *source, const fl_strided_array *array, const char *time,
                           fl_error *error) {
    bool is_sound =
        fl_dtype_is_number(array->dtype) && array->ndim > 0 && array->ndim <= FL_MAX_DIMS;
    for (int i = 0; is_sound && i < array->ndim; i++)
        is_sound = array->shape[i] >= 0;
    if (!is_sound || (!array->data && fl_shape_bytes(array->dtype, array->ndim, array->shape) > 0))
        return FL_REFUSE(
            error, "column \"%s\" must be an array of numbers with 1 to %d dimensions, rows first",
            array->name, FL_MAX_DIMS);
    if (fl_schema_count(&source->schema) > 0 && array->shape[0] != source->rows)
        return FL_REFUSE(error, "column \"%s\" has %lld rows, but \"%s\" has %lld", array->name,
                         (long long)array->shape[0], fl_schema_name(&source->schema, 0),
                         (long long)source->rows);
    fl_type type = {.dtype = array->dtype, .ndim = array->ndim - 1, .nullable = time != NULL};
    if (time && (array->dtype != FL_INT64 || !fl_time_parse(time, &type.time)))
        return FL_REFUSE(error,
                         "column \"%s\" is %s, but times must be 64 bits in one of the units D, h, "
                         "m, s, ms, us and ns; convert it with astype",
                         array->name, time);
    memcpy(type.shape, array->shape + 1, (size_t)type.ndim * sizeof *type.shape);
    source->rows = array->shape[0];
    source->bytes = fl_min(source->bytes + fl_shape_bytes(array->dtype, array->ndim, array->shape),
                           FL_HUGE_SIZE);
    source->identity = hash_array(source->identity, array);
    return fl_schema_add(&source->schema, array->name, &type, error);
}

static fl_status take_arrays(arrays_source *self, const fl_arrays *given, fl_error *error) {
    fl_strided_array *items = calloc(given->count + 1, sizeof *items);
    self->given.items = items;
    self->given.times = NULL;
    if (!items)
        return FL_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < given->count; i++) {
        FL_TRY(
            add_array(&self->base, &given->items[i], given->times ? given->times[i] : NULL, error));
        items[i] = given->items[i];
        items[i].name = NULL;
    }
    return given->count > 0 ? FL_OK : FL_REFUSE(error, "a dataset needs at least one array");
}

fl_status fl_arrays_open(const fl_arrays *given, fl_source **out, fl_error *error) {
    arrays_source *self = calloc(1, sizeof *self);
    if (!self && given->release)
        given->release(given->context);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    *self = (arrays_source){.base = {.class = &fl_arrays_class}, .given = *given};
    return fl_source_publish(&self->base, take_arrays(self, given, error), out);
}

static void save(const fl_source *source, fl_vector *out) {
    fl_write_number(out, (int64_t)((const arrays_source *)source)->given.tag);
}

static fl_status load(fl_reader *in, fl_source **out, fl_error *error) {
    uint64_t tag = (uint64_t)fl_read_number(in);
    FL_TRY(fl_reader_check(in, error));
    fl_arrays given = FL_ARRAYS_OPTIONS;
    if (!in->relinker.arrays || !in->relinker.arrays(in->relinker.context, tag, &given))
        return FL_REFUSE(error, "the saved dataset has arrays, and none were given for them");
    return fl_arrays_open(&given, out, error);
}

static void destroy(fl_source *source) {
    const fl_arrays *given = &((arrays_source *)source)->given;
    free((void *)given->items);
    if (given->release)
        given->release(given->context);
}

const fl_source_class fl_arrays_class = {
    .name = "arrays",
    .decode = decode,
    .save = save,
    .load = load,
    .destroy = destroy,
};

#include "steps/general/cache.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "table/arena.h"

extern const fl_step_class fl_cache_class;

/* A value is stored as this header, cut off after the dimensions that the column has, then its
 * bytes, then a flag for each item that says whether the item is null. */
typedef struct header {
    int64_t size;  /* -1 for a null value. */
    int64_t flags; /* The number of flags, which may be 0; or IS_NESTED. */
    int64_t shape[FL_MAX_DIMS];
} header;

enum { IS_NESTED = -1 };

typedef struct cache {
    fl_step base;
    int64_t ids, columns, memory_limit;
    _Atomic(fl_spot) *spots; /* Indexed by column and then id; 0 until the value is kept. */
    fl_arena *arena;
} cache;

fl_status fl_cache_step_create(int64_t ids, int64_t columns, int64_t memory_limit, fl_step **out,
                               fl_error *error) {
    cache *self = fl_step_allocate(&fl_cache_class);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    self->ids = ids;
    self->columns = columns;
    self->memory_limit = memory_limit;
    self->spots = calloc((size_t)fl_size_product(ids, columns) + 1, sizeof *self->spots);
    return fl_step_publish(&self->base,
                           self->spots ? fl_arena_create(memory_limit, &self->arena, error)
                                       : FL_OUT_OF_MEMORY(error),
                           out);
}

static fl_spot spot_of(const cache *self, int64_t column, int64_t id) {
    return atomic_load_explicit(&self->spots[column * self->ids + id], memory_order_acquire);
}

static bool has_row(const fl_step *step, fl_column *const *wanted, int64_t id) {
    const cache *self = (const cache *)step;
    for (int64_t column = 0; column < self->columns; column++)
        if (wanted[column] && !spot_of(self, column, id))
            return false;
    return true;
}

static size_t header_size(const fl_type *type) {
    return offsetof(header, shape) + (size_t)type->ndim * sizeof(int64_t);
}

/* Two threads may keep the same value at once. Their copies are equal, so either will do. */
static fl_status keep(const cache *self, const fl_column *column, int64_t slot,
                      _Atomic(fl_spot) *out, fl_error *error) {
    fl_array value = fl_column_get(column, slot);
    header head = {value.data ? (int64_t)value.size : -1, value.missing ? value.shape[0] : 0};
    memcpy(head.shape, value.shape, sizeof head.shape);
    fl_bytes parts[] = {{(const uint8_t *)&head, header_size(&column->type)},
                        {value.data, value.size},
                        {(const uint8_t *)value.missing, (size_t)head.flags}};
    if (value.dtype == FL_NESTED)
        head.flags = IS_NESTED;
    fl_spot spot;
    FL_TRY(fl_arena_store(self->arena, parts, FL_COUNT(parts), &spot, error));
    atomic_store_explicit(out, spot, memory_order_release);
    return FL_OK;
}

static fl_status recall(const cache *self, fl_spot spot, fl_column *column, int64_t slot,
                        fl_error *error) {
    const fl_type *type = &column->type;
    header head = {0};
    int64_t start = (int64_t)header_size(type);
    FL_TRY(fl_arena_read(self->arena, spot, 0, &head, (size_t)start, error));
    if (head.size < 0)
        return fl_column_set_null(column, slot, error);
    if (head.flags == 0 && fl_spot_address(spot) &&
        fl_column_borrow(column, slot, fl_spot_address(spot) + start))
        return FL_OK;
    fl_array value = {head.flags == IS_NESTED ? FL_NESTED : type->dtype, type->ndim,
                      .size = (size_t)head.size};
    memcpy(value.shape, head.shape, sizeof value.shape);
    bool *flags = head.flags > 0 ? malloc((size_t)head.flags) : NULL;
    fl_status status = head.flags > 0 && !flags ? FL_OUT_OF_MEMORY(error) : FL_OK;
    if ((value.missing = flags))
        status =
            fl_arena_read(self->arena, spot, start + head.size, flags, (size_t)head.flags, error);
    if (status == FL_OK)
        status = fl_column_reserve_like(column, slot, &value, error);
    free(flags);
    return status == FL_OK ? fl_arena_read(self->arena, spot, start, value.data, value.size, error)
                           : status;
}

static fl_status pass_value(const cache *self, fl_step_work *work, int64_t column,
                            fl_error *error) {
    int64_t id = work->ids[work->done], slot = work->slots[work->done];
    fl_spot spot = spot_of(self, column, id);
    if (spot)
        return recall(self, spot, work->outputs[column], slot, error);
    fl_status status =
        keep(self, work->inputs[column], slot, &self->spots[column * self->ids + id], error);
    work->counters[FL_VALUES_NOT_CACHED] += status == FL_ERROR_IO;
    return status == FL_OK || status == FL_DECLINED || status == FL_ERROR_IO
               ? fl_column_copy_row(work->outputs[column], slot, work->inputs[column], slot, error)
               : status;
}

static fl_status run(const fl_step *step, fl_step_work *work, fl_error *error) {
    const cache *self = (const cache *)step;
    for (; work->done < work->count; work->done++)
        for (int64_t column = 0; column < self->columns; column++)
            if (work->outputs[column])
                FL_TRY(pass_value(self, work, column, error));
    return FL_OK;
}

static fl_status bind(const fl_step *step, const fl_bind_context *context, fl_schema *results,
                      fl_step_traits *traits, fl_error *error) {
    const cache *self = (const cache *)step;
    if (self->ids != context->ids || self->columns != fl_schema_count(context->inputs))
        return FL_DAMAGED_DATASET(error);
    FL_TRY(fl_schema_add_all(results, context->inputs, error));
    /* A batch of a later epoch joins rows that were made in different batches. */
    for (int i = 0; i < fl_schema_count(results); i++)
        fl_schema_type(results, i)->even_within_batch = false;
    return FL_OK;
}

static void save(const fl_step *step, bool portable, fl_vector *out) {
    const cache *self = (const cache *)step;
    fl_write_number(out, self->ids);
    fl_write_number(out, self->columns);
    if (!portable)
        fl_write_number(out, self->memory_limit);
}

static fl_status load(fl_reader *in, fl_step **out, fl_error *error) {
    int64_t ids = fl_read_bounded(in, 0, FL_HUGE_SIZE), columns = fl_read_bounded(in, 0, INT32_MAX);
    int64_t memory_limit = fl_read_bounded(in, FL_AUTO, INT64_MAX);
    FL_TRY(fl_reader_check(in, error));
    return fl_cache_step_create(ids, columns, memory_limit, out, error);
}

static void destroy(fl_step *step) {
    free((void *)((cache *)step)->spots);
    fl_arena_destroy(((cache *)step)->arena);
}

const fl_step_class fl_cache_class = {
    .name = "cache",
    .size = sizeof(cache),
    .traits = {.needs_ids = true,
               .takes_nulls = true,
               .takes_nested = true,
               .is_columnwise = true,
               .keeps_time = true},
    .bind = bind,
    .run = run,
    .has_row = has_row,
    .save = save,
    .load = load,
    .destroy = destroy,
};

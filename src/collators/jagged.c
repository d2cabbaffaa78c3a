/* Joins the rows along their first axis. The companion, NAME.offsets, has one more item than there
 * are rows: row n is the values from offset n up to offset n + 1. A missing row has no values.
 *
 * With `pad`, the rows' other uneven axes are padded to the greatest lengths in the batch. */
#include <string.h>

#include "base/numbers.h"
#include "collators/filling.h"
#include "collators/ragged.h"

typedef struct jagged {
    fl_collator base;
    bool pads;
    fl_filling filling;
} jagged;

static fl_status configure(fl_collator *collator, fl_arguments *arguments, fl_error *error) {
    jagged *self = (jagged *)collator;
    fl_vector_print(&collator->companion, "%s.offsets", collator->column);
    self->pads = fl_argument_is_given(arguments, "pad");
    FL_TRY(fl_filling_configure(&self->filling, collator, arguments, "pad", error));
    if (collator->multiple > 1 && !self->pads)
        return FL_REFUSE(error, "multiple needs pad, which is the value to pad with");
    return FL_OK;
}

static fl_status bind(fl_collator *collator, const fl_type *type, fl_error *error) {
    jagged *self = (jagged *)collator;
    FL_TRY(fl_filling_bind(&self->filling, type->dtype, error));
    for (int axis = 1; self->pads && axis < type->ndim; axis++)
        collator->rounded_axes |= (fl_axes)(type->shape[axis] == FL_UNEVEN) << axis;
    fl_type *item = &collator->types[FL_COLLATED_VALUES];
    *item = (fl_type){.dtype = type->dtype, .ndim = type->ndim - 1};
    memcpy(item->shape, type->shape + 1, (size_t)item->ndim * sizeof *item->shape);
    collator->types[FL_COLLATED_COMPANION] = (fl_type){.dtype = FL_INT64};
    return FL_OK;
}

static inline int64_t length_of(const fl_column *rows, int64_t slot) {
    return fl_row_has_values(rows, slot) ? fl_row_shape(rows, slot)[0] : 0;
}

static int64_t length_before(const fl_column *rows, int64_t end) {
    int64_t total = 0;
    for (int64_t slot = 0; slot < end; slot++)
        total += length_of(rows, slot);
    return total;
}

static fl_status refuse_ragged_rows(fl_collator_work *work, fl_error *error) {
    for (int64_t slot = 0; work->rows->type.may_be_nested && slot < work->rows->rows; slot++) {
        if (!fl_row_is_ragged(work->rows, slot))
            continue;
        work->blamed_slots[0] = slot;
        return FL_FAIL(
            error, FL_ERROR_DATA,
            "its lists differ in length or have nulls, so it is not an array; use Padded");
    }
    return FL_OK;
}

static fl_status begin_values(const fl_collator *collator, fl_collator_work *work, fl_column *out,
                              fl_error *error) {
    const fl_column *rows = work->rows;
    int64_t shape[FL_MAX_DIMS] = {0};
    FL_TRY(refuse_ragged_rows(work, error));
    if (rows->type.ndim > 1)
        FL_TRY(fl_collator_measure(work, 1 | collator->rounded_axes, shape, error));
    fl_filling_round_up(collator, shape);
    return fl_collator_allocate(work, &collator->types[FL_COLLATED_VALUES],
                                length_before(rows, rows->rows), shape + 1, out, error);
}

static void fill_values(const fl_collator *collator, const fl_collator_work *work, fl_span slots,
                        const fl_column *out) {
    const jagged *self = (const jagged *)collator;
    const fl_column *rows = work->rows;
    int64_t shape[FL_MAX_DIMS] = {0};
    memcpy(shape + 1, out->type.shape, (size_t)out->type.ndim * sizeof *shape);
    uint8_t *at = fl_column_slot(out, length_before(rows, slots.start));
    for (int64_t slot = slots.start; slot < slots.start + slots.length; slot++) {
        shape[0] = length_of(rows, slot);
        size_t size = (size_t)(shape[0] * out->row_bytes);
        if (self->pads || work->scaling)
            fl_filling_write(&self->filling, work, slot, at, out->type.dtype, shape);
        else if (size > 0)
            memcpy(at, rows->dense ? fl_column_slot(rows, slot) : fl_column_cell(rows, slot)->data,
                   size);
        at += size;
    }
}

static fl_status make_offsets(const fl_collator *self, fl_collator_work *work, fl_column *out,
                              fl_error *error) {
    const fl_column *rows = work->rows;
    FL_TRY(refuse_ragged_rows(work, error));
    FL_TRY(fl_collator_allocate(work, &self->types[FL_COLLATED_COMPANION], rows->rows + 1, NULL,
                                out, error));
    int64_t *offsets = fl_column_slot(out, 0);
    offsets[0] = 0;
    for (int64_t slot = 0; slot < rows->rows; slot++)
        offsets[slot + 1] = offsets[slot] + length_of(rows, slot);
    return FL_OK;
}

const fl_collator_class fl_jagged_class = {
    .name = "Jagged",
    .size = sizeof(jagged),
    .joins_rows = true,
    .configure = configure,
    .bind = bind,
    .makers = {{begin_values, fill_values}, {.begin = make_offsets}},
};

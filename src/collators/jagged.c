/* Joins the rows along their first axis. The companion, NAME.offsets, has one more item than there
 * are rows: row n is the values from offset n up to offset n + 1. A missing row has no values. */
#include <string.h>

#include "base/numbers.h"
#include "collators/ragged.h"

static fl_status configure(fl_collator *self, fl_arguments *arguments, fl_error *error) {
    fl_vector_print(&self->companion, "%s.offsets", self->column);
    return FL_OK;
}

static fl_status bind(fl_collator *self, const fl_type *type, fl_error *error) {
    fl_type *item = &self->types[FL_COLLATED_VALUES];
    *item = (fl_type){.dtype = type->dtype, .ndim = type->ndim - 1};
    memcpy(item->shape, type->shape + 1, (size_t)item->ndim * sizeof *item->shape);
    self->types[FL_COLLATED_COMPANION] = (fl_type){.dtype = FL_INT64};
    return FL_OK;
}

static inline int64_t length_of(const fl_column *rows, int64_t slot) {
    return fl_row_has_values(rows, slot) ? fl_row_shape(rows, slot)[0] : 0;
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

static fl_status make_values(const fl_collator *self, fl_collator_work *work, fl_column *out,
                             fl_error *error) {
    const fl_column *rows = work->rows;
    int64_t shape[FL_MAX_DIMS] = {0}, total = 0;
    FL_TRY(refuse_ragged_rows(work, error));
    if (rows->type.ndim > 1)
        FL_TRY(fl_collator_measure(work, 1, shape, error));
    for (int64_t slot = 0; slot < rows->rows; slot++)
        total += length_of(rows, slot);
    FL_TRY(
        fl_collator_allocate(work, &self->types[FL_COLLATED_VALUES], total, shape + 1, out, error));
    uint8_t *at = out->storage->data;
    for (int64_t slot = 0; slot < rows->rows; slot++) {
        size_t size = (size_t)(length_of(rows, slot) * out->row_bytes);
        if (size > 0)
            memcpy(at, rows->dense ? fl_column_slot(rows, slot) : fl_column_cell(rows, slot)->data,
                   size);
        at += size;
    }
    return FL_OK;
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
    .size = sizeof(fl_collator),
    .joins_rows = true,
    .configure = configure,
    .bind = bind,
    .make = {make_values, make_offsets},
};

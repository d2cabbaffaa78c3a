/* Pads every row to the greatest lengths in its batch. The companion is an optional mask, which has
 * only the padded axes. A missing row is all padding. */
#include "base/numbers.h"
#include "collators/filling.h"
#include "collators/ragged.h"

typedef struct padded {
    fl_collator base;
    fl_filling filling;
    fl_numbers given_axes;
    fl_axes axes; /* Along any other axis, the rows of a batch must agree. */
} padded;

static fl_status configure(fl_collator *collator, fl_arguments *arguments, fl_error *error) {
    static const char *const sides[] = {"right", "left"};
    static const fl_number_rule axes_rule = {
        .expected = "from one to four axes of a row, such as (1, 2)",
        .counts = FL_OPTIONAL | FL_COUNT_OF(1) | FL_COUNT_OF(2) | FL_COUNT_OF(3) | FL_COUNT_OF(4),
        .low = -FL_MAX_DIMS,
        .high = FL_MAX_DIMS,
        .whole = true,
    };
    padded *self = (padded *)collator;
    FL_TRY(fl_filling_configure(&self->filling, collator, arguments, "value", error));
    int side = 0;
    FL_TRY(fl_argument_choice(arguments, "side", (fl_names){sides, FL_COUNT(sides)}, &side, error));
    self->filling.filler.comes_first = side == 1;
    FL_TRY(fl_argument_numbers(arguments, "axes", &axes_rule, &self->given_axes, error));
    const char *mask = NULL;
    FL_TRY(fl_argument_text(arguments, "mask", &mask, error));
    if (mask)
        fl_vector_print(&collator->companion, "%s", mask);
    return FL_OK;
}

/* Returns the height and the width of an image or a clip, or no axes for any other type. */
static fl_axes pixel_axes(const fl_type *type) {
    if (type->ndim < 3)
        return 0;
    int channels = fl_channel_axis(type);
    if (type->layout != FL_LAYOUT_UNKNOWN)
        channels = type->ndim - (type->layout == FL_LAYOUT_CHANNELS_FIRST ? 3 : 1);
    return channels < 0 ? 0 : (7U << (type->ndim - 3)) & ~(1U << channels);
}

static void choose_axes(padded *self, const fl_type *type) {
    fl_axes pixels = pixel_axes(type), uneven = 0;
    for (int axis = 0; axis < type->ndim; axis++)
        uneven |= (fl_axes)(type->shape[axis] == FL_UNEVEN) << axis;
    /* Clips that differ only in their frames are padded only in time. */
    bool pads_pixels = pixels != 0 && (uneven == 0 || (uneven & pixels) != 0);
    self->axes = pads_pixels ? pixels | uneven : uneven ? uneven : 1;
    self->base.rounded_axes = pads_pixels ? pixels : self->axes;
}

static fl_status take_axes(padded *self, const fl_type *type, fl_error *error) {
    for (int i = 0; i < self->given_axes.count; i++) {
        int axis = (int)self->given_axes.values[i];
        if (axis < -type->ndim || axis >= type->ndim)
            return FL_REFUSE(error, "a row is %s, which has no axis %d", fl_type_label(type).text,
                             axis);
        self->axes |= 1U << (axis < 0 ? axis + type->ndim : axis);
    }
    self->base.rounded_axes = self->axes;
    return FL_OK;
}

/* Copies the lengths that the mask has, and returns their number. */
static int select_axes(const padded *self, const int64_t *shape, int64_t *selected) {
    int count = 0;
    for (int axis = 0; axis < FL_MAX_DIMS; axis++)
        if (fl_axes_have(self->axes, axis))
            selected[count++] = shape[axis];
    return count;
}

static fl_status bind(fl_collator *collator, const fl_type *type, fl_error *error) {
    padded *self = (padded *)collator;
    FL_TRY(fl_filling_bind(&self->filling, type->dtype, error));
    if (self->given_axes.count > 0)
        FL_TRY(take_axes(self, type, error));
    else
        choose_axes(self, type);
    fl_type *values = &collator->types[FL_COLLATED_VALUES];
    *values = (fl_type){.dtype = type->dtype, .ndim = type->ndim, .layout = type->layout};
    memcpy(values->shape, type->shape, sizeof values->shape);
    fl_filling_round_up(collator, values->shape);
    fl_type *mask = &collator->types[FL_COLLATED_COMPANION];
    mask->dtype = FL_BOOL;
    mask->ndim = select_axes(self, values->shape, mask->shape);
    return FL_OK;
}

static void make_room_for_ragged(const padded *self, const fl_column *rows, int64_t *shape) {
    int64_t longest[FL_MAX_DIMS] = {0};
    for (int64_t slot = 0; slot < rows->rows; slot++)
        if (fl_row_is_ragged(rows, slot))
            fl_ragged_measure(fl_column_cell(rows, slot), rows->type.ndim, longest);
    for (int axis = 0; axis < rows->type.ndim; axis++)
        if (rows->type.shape[axis] == FL_UNEVEN &&
            (fl_axes_have(self->axes, axis) || shape[axis] == 0))
            shape[axis] = fl_max(shape[axis], longest[axis]);
}

/* Writes the ragged rows, or their masks. That can fail, so it is not left to `fill`. On failure it
 * frees `out`. */
static fl_status place_ragged(const padded *self, fl_collator_work *work, const int64_t *shape,
                              fl_collator_result result, fl_column *out, fl_error *error) {
    const fl_column *rows = work->rows;
    fl_ragged_target target = {.dtype = out->type.dtype,
                               .ndim = rows->type.ndim,
                               .shape = shape,
                               .padded_axes = self->axes,
                               .padding_comes_first = self->filling.filler.comes_first,
                               .is_mask = result == FL_COLLATED_COMPANION};
    for (int64_t slot = 0; rows->type.may_be_nested && slot < rows->rows; slot++) {
        if (!fl_row_is_ragged(rows, slot))
            continue;
        target.block = fl_column_slot(out, slot);
        fl_pad_array(target.block, out->type.ndim, out->type.shape, &(fl_array){0},
                     fl_dtype_size(target.dtype),
                     target.is_mask ? &(fl_filler){0} : &self->filling.filler);
        if (fl_ragged_place(fl_column_cell(rows, slot), &target, error) == FL_OK)
            continue;
        work->blamed_slots[0] = slot;
        fl_column_free(out);
        return FL_ERROR_DATA;
    }
    return FL_OK;
}

static fl_status measure(const padded *self, fl_collator_work *work, int64_t shape[FL_MAX_DIMS],
                         fl_error *error) {
    FL_TRY(fl_collator_measure(work, self->axes, shape, error));
    if (work->rows->type.may_be_nested)
        make_room_for_ragged(self, work->rows, shape);
    fl_filling_round_up(&self->base, shape);
    return FL_OK;
}

static fl_status begin_values(const fl_collator *collator, fl_collator_work *work, fl_column *out,
                              fl_error *error) {
    const padded *self = (const padded *)collator;
    int64_t shape[FL_MAX_DIMS] = {0};
    FL_TRY(measure(self, work, shape, error));
    FL_TRY(fl_collator_allocate(work, &collator->types[FL_COLLATED_VALUES], work->rows->rows, shape,
                                out, error));
    return place_ragged(self, work, shape, FL_COLLATED_VALUES, out, error);
}

static void fill_values(const fl_collator *collator, const fl_collator_work *work, fl_span slots,
                        const fl_column *out) {
    const padded *self = (const padded *)collator;
    for (int64_t slot = slots.start; slot < slots.start + slots.length; slot++)
        if (!fl_row_is_ragged(work->rows, slot))
            fl_filling_write(&self->filling, work, slot, fl_column_slot(out, slot), out->type.dtype,
                             out->type.shape);
}

static fl_status begin_mask(const fl_collator *collator, fl_collator_work *work, fl_column *out,
                            fl_error *error) {
    const padded *self = (const padded *)collator;
    int64_t shape[FL_MAX_DIMS] = {0}, mask_shape[FL_MAX_DIMS];
    FL_TRY(measure(self, work, shape, error));
    select_axes(self, shape, mask_shape);
    FL_TRY(fl_collator_allocate(work, &collator->types[FL_COLLATED_COMPANION], work->rows->rows,
                                mask_shape, out, error));
    return place_ragged(self, work, shape, FL_COLLATED_COMPANION, out, error);
}

static void fill_mask(const fl_collator *collator, const fl_collator_work *work, fl_span slots,
                      const fl_column *out) {
    const padded *self = (const padded *)collator;
    for (int64_t slot = slots.start; slot < slots.start + slots.length; slot++) {
        if (fl_row_is_ragged(work->rows, slot))
            continue;
        int64_t lengths[FL_MAX_DIMS] = {0};
        if (fl_row_has_values(work->rows, slot))
            select_axes(self, fl_row_shape(work->rows, slot), lengths);
        fl_mark_array(fl_column_slot(out, slot), out->type.ndim, out->type.shape, lengths,
                      self->filling.filler.comes_first);
    }
}

const fl_collator_class fl_padded_class = {
    .name = "Padded",
    .size = sizeof(padded),
    .configure = configure,
    .bind = bind,
    .makers = {{begin_values, fill_values}, {begin_mask, fill_mask}},
};

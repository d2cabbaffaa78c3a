#include "steps/image/draw_masks.h"

#include "image/outlines/draw.h"

extern const fl_step_class fl_draw_masks_class;

fl_status fl_draw_masks_create(fl_step **out, fl_error *error) {
    fl_step *step = fl_step_allocate(&fl_draw_masks_class);
    return step ? fl_step_publish(step, FL_OK, out) : FL_OUT_OF_MEMORY(error);
}

static fl_status bind(const fl_step *step, const fl_bind_context *context, fl_schema *results,
                      fl_step_traits *traits, fl_error *error) {
    const fl_schema *inputs = context->inputs;
    if (fl_schema_count(inputs) != 1 || !fl_type_is_outlines(fl_schema_type(inputs, 0)))
        return FL_DAMAGED_DATASET(error);
    fl_type masks = {.dtype = FL_UINT8, .ndim = 3, .shape = {FL_UNEVEN, FL_UNEVEN, FL_UNEVEN}};
    return fl_schema_add(results, fl_schema_name(inputs, 0), &masks, error);
}

static fl_status draw_row(const fl_step_work *work, int64_t slot, fl_error *error) {
    fl_array value = fl_column_get(work->inputs[0], slot);
    fl_outlines outlines;
    FL_TRY(fl_outlines_open(&outlines, &value, error));
    fl_sheet size = fl_sheet_upright(outlines.sheet);
    FL_TRY(fl_image_check_size("is", size.width, size.height, error));
    fl_mask_plane plane = {.width = size.width, .height = size.height, .stride = size.width};
    int64_t shape[] = {outlines.count, size.height, size.width};
    FL_TRY(fl_column_reserve(work->outputs[0], slot, shape, (void **)&plane.data, error));
    for (int64_t i = 0; i < outlines.count; i++, plane.data += plane.width * plane.height)
        fl_outline_draw(fl_outlines_next(&outlines), outlines.sheet, &plane);
    return FL_OK;
}

static fl_status run(const fl_step *step, fl_step_work *work, fl_error *error) {
    for (; work->done < work->count; work->done++)
        FL_TRY(draw_row(work, work->slots[work->done], error));
    return FL_OK;
}

static void save(const fl_step *step, bool portable, fl_vector *out) {}

static fl_status load(fl_reader *in, fl_step **out, fl_error *error) {
    return fl_draw_masks_create(out, error);
}

const fl_step_class fl_draw_masks_class = {
    .name = "draw_masks",
    .size = sizeof(fl_step),
    .traits = {.is_heavy = true, .expands_compact_form = true},
    .bind = bind,
    .run = run,
    .save = save,
    .load = load,
};

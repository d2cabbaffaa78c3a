/* Heads a chain of image steps, and puts the row's boxes on the canvas for them. It changes nothing
 * itself, so its result has the type of its input until the next step joins it. */
#include "steps/annotations/measure.h"
#include "steps/image/jpeg_indexes.h"
#include "steps/image/painter.h"

extern const fl_step_class fl_with_boxes_class;

enum { IMAGE_INPUT, BOXES_INPUT };

typedef struct with_boxes {
    fl_step base;
    fl_box_format format;
} with_boxes;

static fl_status bind(const fl_step *step, const fl_bind_context *context, fl_schema *results,
                      fl_step_traits *traits, fl_error *error) {
    const fl_schema *inputs = context->inputs;
    if (fl_schema_count(inputs) != 2 ||
        fl_check_box_type(fl_schema_type(inputs, BOXES_INPUT), "", NULL) != FL_OK)
        return FL_DAMAGED_DATASET(error);
    const fl_type *image = fl_schema_type(inputs, IMAGE_INPUT);
    traits->loader_state = image->dtype == FL_BYTES ? &fl_jpeg_index_state : NULL;
    return fl_schema_add(results, context->into, image, error);
}

static fl_status paint_row(fl_painter *painter, fl_error *error) {
    const fl_step_work *work = painter->work;
    fl_image first;
    FL_TRY(
        fl_open_frames(work->inputs[IMAGE_INPUT], painter->slot, &first, &painter->frames, error));
    fl_boxes boxes;
    FL_TRY(fl_boxes_of_row(work->inputs[BOXES_INPUT], painter->slot,
                           ((const with_boxes *)work->chain[0].step)->format, &boxes, error));
    painter->boxes = &boxes;
    fl_status status = fl_paint_frames(painter, first, error);
    painter->boxes = NULL;
    fl_boxes_free(&boxes);
    return status;
}

static fl_status run(const fl_step *step, fl_step_work *work, fl_error *error) {
    if (work->chain_length == 1)
        return FL_REFUSE(error, "a transform whose steps need boxes must begin with a step that "
                                "takes these pixels");
    return fl_paint_rows(work, paint_row, error);
}

fl_status fl_with_boxes_create(fl_box_format format, fl_step **out, fl_error *error) {
    with_boxes *self = fl_step_allocate(&fl_with_boxes_class);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    self->format = format;
    *out = &self->base;
    return FL_OK;
}

static void save(const fl_step *step, bool portable, fl_vector *out) {
    fl_write_small(out, ((const with_boxes *)step)->format);
}

static fl_status load(fl_reader *in, fl_step **out, fl_error *error) {
    return fl_with_boxes_create((fl_box_format)fl_read_small(in, FL_BOX_FORMATS - 1), out, error);
}

const fl_step_class fl_with_boxes_class = {
    .name = "with_boxes",
    .size = sizeof(with_boxes),
    .traits = {.takes_nulls = true, .is_heavy = true, .runs_chain_of = FL_IMAGE_FAMILY},
    .bind = bind,
    .run = run,
    .save = save,
    .load = load,
};

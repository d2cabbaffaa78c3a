/* SanitizeBoundingBoxes and ClampBoundingBoxes, which deal with boxes that are not wholly inside
 * the image. */
#include "image/annotations/boxes.h"
#include "steps/image/image_step.h"

typedef struct sanitize {
    fl_step base;
    double min_size, min_area;
} sanitize;

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    static const fl_number_rule rule = {"a number from 0 up", FL_OPTIONAL | FL_COUNT_OF(1), 0, 1e30,
                                        false};
    sanitize *self = (sanitize *)step;
    self->min_size = self->min_area = 1;
    FL_TRY(fl_argument_number(arguments, "min_size", &rule, &self->min_size, error));
    return fl_argument_number(arguments, "min_area", &rule, &self->min_area, error);
}

/* A transform binds these steps only when they come among steps that move pixels. */
static fl_status bind_type(const fl_step *step, fl_type *type, fl_error *error) {
    fl_image_type image;
    FL_TRY(fl_image_type_of(type, &image, error));
    *type = fl_type_of_image(&image);
    return FL_OK;
}

static bool is_sound(const sanitize *self, const fl_box *box, const fl_canvas *canvas) {
    float area = 1;
    for (int axis = 0; axis < 2; axis++) {
        float side = box->high[axis] - box->low[axis];
        if (side < (float)self->min_size || box->low[axis] < 0 ||
            box->high[axis] > (float)fl_canvas_length(canvas, (fl_direction)axis))
            return false;
        area *= side;
    }
    return area >= (float)self->min_area;
}

static fl_status drop_unsound(const fl_step *step, fl_canvas *canvas, fl_random *random,
                              fl_error *error) {
    fl_vector *list;
    FL_TRY(fl_canvas_boxes(canvas, &list, error));
    fl_box *boxes = list->data;
    size_t kept = 0;
    for (size_t i = 0; i < FL_VECTOR_COUNT(list, fl_box); i++)
        if (is_sound((const sanitize *)step, &boxes[i], canvas))
            boxes[kept++] = boxes[i];
    list->size = kept * sizeof *boxes;
    return FL_OK;
}

static fl_status clamp(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    fl_vector *list;
    FL_TRY(fl_canvas_boxes(canvas, &list, error));
    int64_t size[2] = {fl_canvas_length(canvas, FL_ACROSS), fl_canvas_length(canvas, FL_DOWN)};
    for (size_t i = 0; i < FL_VECTOR_COUNT(list, fl_box); i++)
        fl_box_clamp((fl_box *)list->data + i, size);
    return FL_OK;
}

const fl_image_step_class fl_sanitize_boxes_class = {
    FL_IMAGE_STEP("SanitizeBoundingBoxes", sanitize),
    .base.traits = {.needs_boxes = true, .drops_boxes = true},
    .base.configure = configure,
    .base.bind_type = bind_type,
    .fold = drop_unsound,
    .changes_only_boxes = true,
};

const fl_image_step_class fl_clamp_boxes_class = {
    FL_IMAGE_STEP("ClampBoundingBoxes", fl_step),
    .base.traits.needs_boxes = true,
    .base.bind_type = bind_type,
    .fold = clamp,
    .changes_only_boxes = true,
};

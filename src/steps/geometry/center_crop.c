#include "steps/image/image_step.h"

typedef struct center_crop {
    fl_step base;
    fl_size size;
} center_crop;

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    return fl_argument_size(arguments, &((center_crop *)step)->size, error);
}

static fl_status bind_type(const fl_step *step, fl_type *type, fl_error *error) {
    fl_size size = ((const center_crop *)step)->size;
    return fl_bind_size(type, size.width, size.height, error);
}

/* Returns half the excess. A tie is rounded to even, as Python rounds it. */
static int64_t margin(int64_t excess) { return excess <= 0 ? 0 : excess / 2 + (excess % 4 == 3); }

/* An image that is too small gets a black border. */
static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    fl_size size = ((const center_crop *)step)->size;
    int64_t width = fl_canvas_length(canvas, FL_ACROSS), height = fl_canvas_length(canvas, FL_DOWN);
    fl_region kept = {margin(width - size.width), margin(height - size.height),
                      fl_min(width, size.width), fl_min(height, size.height)};
    fl_canvas_crop(canvas, kept);
    int64_t across = size.width - kept.width, down = size.height - kept.height;
    fl_padding border = {across / 2,     down / 2,        (across + 1) / 2,
                         (down + 1) / 2, FL_PAD_CONSTANT, {0}};
    return fl_canvas_pad(canvas, &border, error);
}

const fl_image_step_class fl_center_crop_class = {
    FL_GEOMETRY_STEP("CenterCrop", center_crop),
    .base.configure = configure,
    .base.bind_type = bind_type,
    .fold = fold,
};

#include "steps/image/image_step.h"

typedef struct pad {
    fl_step base;
    fl_padding padding;
} pad;

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    pad *self = (pad *)step;
    return fl_argument_padding(arguments, &self->padding, error);
}

static int64_t padded(int64_t length, int64_t more) {
    return length == FL_UNEVEN ? FL_UNEVEN : length + more;
}

static void destroy(fl_step *step) { fl_channel_values_free(&((pad *)step)->padding.fill); }

static fl_status bind_type(const fl_step *step, fl_type *type, fl_error *error) {
    const pad *self = (const pad *)step;
    FL_TRY(fl_bind_fill("fill", self->padding.fill, type, error));
    fl_image_type image;
    FL_TRY(fl_image_type_of(type, &image, error));
    return fl_bind_size(type, padded(image.width, self->padding.left + self->padding.right),
                        padded(image.height, self->padding.top + self->padding.bottom), error);
}

static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    return fl_canvas_pad(canvas, &((const pad *)step)->padding, error);
}

const fl_image_step_class fl_pad_class = {
    FL_GEOMETRY_STEP("Pad", pad),
    .base.configure = configure,
    .base.bind_type = bind_type,
    .base.destroy = destroy,
    .fold = fold,
};

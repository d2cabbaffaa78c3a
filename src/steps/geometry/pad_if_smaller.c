/* Pads the right and the bottom up to a size, as torchvision's segmentation scripts do. */
#include "steps/geometry/sizes.h"

typedef struct pad_if_smaller {
    fl_step base;
    fl_size size;
    fl_padding border;
} pad_if_smaller;

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    pad_if_smaller *self = (pad_if_smaller *)step;
    FL_TRY(fl_argument_size(arguments, &self->size, error));
    return fl_argument_border(arguments, &self->border, error);
}

static int64_t at_least(int64_t length, int64_t least) {
    return length == FL_UNEVEN ? FL_UNEVEN : fl_max(length, least);
}

static void destroy(fl_step *step) {
    fl_channel_values_free(&((pad_if_smaller *)step)->border.fill);
}

static fl_status bind_type(const fl_step *step, fl_type *type, fl_error *error) {
    const pad_if_smaller *self = (const pad_if_smaller *)step;
    FL_TRY(fl_bind_fill("fill", self->border.fill, type, error));
    fl_image_type image;
    FL_TRY(fl_image_type_of(type, &image, error));
    return fl_bind_size(type, at_least(image.width, self->size.width),
                        at_least(image.height, self->size.height), error);
}

static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    const pad_if_smaller *self = (const pad_if_smaller *)step;
    return fl_canvas_pad_to(canvas, self->size, self->border, error);
}

const fl_image_step_class fl_pad_if_smaller_class = {
    FL_GEOMETRY_STEP("PadIfSmaller", pad_if_smaller),
    .base.configure = configure,
    .base.bind_type = bind_type,
    .base.destroy = destroy,
    .fold = fold,
};

/* The crop that follows ScaleJitter in torchvision's reference scripts. A side that is too long is
 * cropped at random, and a side that is too short is padded at its end. */
#include "steps/geometry/sizes.h"

typedef struct fixed_size_crop {
    fl_step base;
    fl_size size;
    fl_padding border;
} fixed_size_crop;

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    fixed_size_crop *self = (fixed_size_crop *)step;
    FL_TRY(fl_argument_size(arguments, &self->size, error));
    return fl_argument_border(arguments, &self->border, error);
}

static void destroy(fl_step *step) {
    fl_channel_values_free(&((fixed_size_crop *)step)->border.fill);
}

static fl_status bind_type(const fl_step *step, fl_type *type, fl_error *error) {
    const fixed_size_crop *self = (const fixed_size_crop *)step;
    FL_TRY(fl_bind_fill("fill", self->border.fill, type, error));
    return fl_bind_size(type, self->size.width, self->size.height, error);
}

/* As in the reference, one random number places the crop along both axes. */
static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    const fixed_size_crop *self = (const fixed_size_crop *)step;
    fl_size size = fl_canvas_size(canvas);
    fl_region kept = {.width = fl_min(size.width, self->size.width),
                      .height = fl_min(size.height, self->size.height)};
    double share = fl_random_between(random, 0, 1);
    kept.x = (int64_t)((double)(size.width - kept.width) * share);
    kept.y = (int64_t)((double)(size.height - kept.height) * share);
    fl_canvas_crop(canvas, kept);
    return fl_canvas_pad_to(canvas, self->size, self->border, error);
}

const fl_image_step_class fl_fixed_size_crop_class = {
    FL_GEOMETRY_STEP("FixedSizeCrop", fixed_size_crop),
    .base.traits.is_random = true,
    .base.configure = configure,
    .base.bind_type = bind_type,
    .base.destroy = destroy,
    .fold = fold,
};

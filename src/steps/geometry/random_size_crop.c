/* DETR's crop, whose width and height are drawn separately. */
#include "steps/geometry/sizes.h"

typedef struct random_size_crop {
    fl_step base;
    fl_side_range sides;
} random_size_crop;

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    return fl_argument_side_range(arguments, &((random_size_crop *)step)->sides, error);
}

/* A side that is under the least length is kept whole. DETR's own code fails on such an image. */
static int64_t draw_side(fl_side_range range, int64_t length, fl_random *random) {
    int64_t least = fl_min(range.least, length), most = fl_min(range.most, length);
    return least + fl_random_below(random, most - least + 1);
}

static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    fl_side_range sides = ((const random_size_crop *)step)->sides;
    fl_size size = fl_canvas_size(canvas);
    size.width = draw_side(sides, size.width, random);
    size.height = draw_side(sides, size.height, random);
    fl_canvas_crop_anywhere(canvas, size, random);
    return FL_OK;
}

const fl_image_step_class fl_random_size_crop_class = {
    FL_GEOMETRY_STEP("RandomSizeCrop", random_size_crop),
    .base.traits.is_random = true,
    .base.configure = configure,
    .base.bind_type = fl_bind_any_size,
    .fold = fold,
};

/* Resizes and crops each image to one of a few shapes of about equal area, which are its
 * aspect-ratio buckets. Diffusion models are trained on these.
 *
 * The shapes are counted in cells, which are squares whose side is `multiple`. One shape is the
 * largest square. Each longer side gives one more, whose shorter side is as long as the area
 * allows. Every shape also serves when turned on its side. */
#include <math.h>

#include "steps/geometry/sizes.h"

typedef struct resize_to_bucket {
    fl_step base;
    int64_t multiple;
    int64_t cells; /* The most cells that a shape may have. */
    double max_ratio;
    bool crops_at_random;
    fl_filters filters;
} resize_to_bucket;

static fl_status configure_shapes(resize_to_bucket *self, fl_arguments *arguments,
                                  fl_error *error) {
    enum { OPTIONAL = FL_OPTIONAL | FL_COUNT_OF(1) };
    static const fl_number_rule area_rule = {"a whole number of pixels, such as 1024 * 1024",
                                             FL_COUNT_OF(1), 1, 65535.0 * 65535, true};
    static const fl_number_rule multiple_rule = {"a whole number from 1 to 65535", OPTIONAL, 1,
                                                 65535, true};
    static const fl_number_rule ratio_rule = {"a number from 1 to 1000", OPTIONAL, 1, 1000, false};
    double area = 0, multiple = 64;
    self->max_ratio = 4;
    FL_TRY(fl_argument_number(arguments, "area", &area_rule, &area, error));
    FL_TRY(fl_argument_number(arguments, "multiple", &multiple_rule, &multiple, error));
    FL_TRY(fl_argument_number(arguments, "max_ratio", &ratio_rule, &self->max_ratio, error));
    self->multiple = (int64_t)multiple;
    self->cells = (int64_t)area / (self->multiple * self->multiple);
    if (self->cells == 0)
        return FL_REFUSE(error,
                         "no shape whose sides are multiples of %.0f fits in an area of %.0f "
                         "pixels; area is width times height, such as 1024 * 1024",
                         multiple, area);
    return FL_OK;
}

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    static const char *const crops[] = {"center", "random"};
    resize_to_bucket *self = (resize_to_bucket *)step;
    FL_TRY(configure_shapes(self, arguments, error));
    int crop = 0;
    FL_TRY(fl_argument_choice(arguments, "crop", (fl_names){crops, FL_COUNT(crops)}, &crop, error));
    self->crops_at_random = crop == 1;
    FL_TRY(fl_argument_filter(arguments, &self->filters, error));
    step->traits.is_random = self->crops_at_random || self->filters.count > 1;
    return FL_OK;
}

/* Returns the longer side divided by the shorter. */
static double aspect_ratio(fl_size size) {
    return (double)fl_max(size.width, size.height) / (double)fl_min(size.width, size.height);
}

/* The nearest shape is the one for which the crop loses the smallest share of the image. */
static fl_size nearest_shape(const resize_to_bucket *self, fl_size image) {
    double wanted = aspect_ratio(image), least_mismatch = wanted;
    int64_t square = (int64_t)sqrt((double)self->cells), best_longer = square,
            best_shorter = square;
    for (int64_t longer = square + 1; longer <= self->cells; longer++) {
        int64_t shorter = self->cells / longer;
        double ratio = (double)longer / (double)shorter;
        double mismatch = fmax(ratio / wanted, wanted / ratio);
        /* The ratios only grow, so no later shape can be better. */
        if (ratio > self->max_ratio || mismatch >= least_mismatch)
            break;
        least_mismatch = mismatch;
        best_longer = longer;
        best_shorter = shorter;
    }
    bool is_wide = image.width >= image.height;
    return (fl_size){.width = (is_wide ? best_longer : best_shorter) * self->multiple,
                     .height = (is_wide ? best_shorter : best_longer) * self->multiple};
}

static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    const resize_to_bucket *self = (const resize_to_bucket *)step;
    fl_size image = fl_canvas_size(canvas), shape = nearest_shape(self, image);
    double scale = fmax((double)shape.width / (double)image.width,
                        (double)shape.height / (double)image.height);
    int64_t width = fl_side_from(rint((double)image.width * scale));
    int64_t height = fl_side_from(rint((double)image.height * scale));
    FL_TRY(fl_canvas_resize(canvas, width, height, fl_draw_filter(random, &self->filters), error));
    if (self->crops_at_random)
        fl_canvas_crop_anywhere(canvas, shape, random);
    else
        fl_canvas_crop(canvas, (fl_region){(width - shape.width) / 2, (height - shape.height) / 2,
                                           shape.width, shape.height});
    return FL_OK;
}

const fl_image_step_class fl_resize_to_bucket_class = {
    FL_GEOMETRY_STEP("ResizeToBucket", resize_to_bucket),
    .base.traits.chooses_shapes = true,
    .base.configure = configure,
    .base.bind_type = fl_bind_any_size,
    .fold = fold,
};

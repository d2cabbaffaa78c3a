#include "steps/geometry/sizes.h"

#include <math.h>

fl_size fl_size_with_shorter_side(fl_size image, int64_t shorter) {
    int64_t longer = fl_size_product(shorter, fl_max(image.width, image.height)) /
                     fl_min(image.width, image.height);
    return image.width <= image.height ? (fl_size){.width = shorter, .height = longer}
                                       : (fl_size){.width = longer, .height = shorter};
}

int64_t fl_side_from(double length) { return (int64_t)fmax(1, fmin(length, (double)FL_HUGE_SIZE)); }

fl_status fl_argument_side_range(fl_arguments *arguments, fl_side_range *out, fl_error *error) {
    static const fl_number_rule rule = {"a whole number from 1 to 65535", FL_COUNT_OF(1), 1, 65535,
                                        true};
    double least = 0, most = 0;
    FL_TRY(fl_argument_number(arguments, "min_size", &rule, &least, error));
    FL_TRY(fl_argument_number(arguments, "max_size", &rule, &most, error));
    if (least > most)
        return FL_REFUSE(error, "min_size is %g, which is over the max_size of %g", least, most);
    *out = (fl_side_range){(int64_t)least, (int64_t)most};
    return FL_OK;
}

fl_status fl_bind_any_size(const fl_step *step, fl_type *type, fl_error *error) {
    return fl_bind_size(type, FL_UNEVEN, FL_UNEVEN, error);
}

fl_status fl_canvas_pad_to(fl_canvas *canvas, fl_size size, fl_padding border, fl_error *error) {
    border.right = fl_max(size.width - fl_canvas_length(canvas, FL_ACROSS), 0);
    border.bottom = fl_max(size.height - fl_canvas_length(canvas, FL_DOWN), 0);
    return fl_canvas_pad(canvas, &border, error);
}

void fl_canvas_crop_anywhere(fl_canvas *canvas, fl_size size, fl_random *random) {
    fl_region kept = {.width = size.width, .height = size.height};
    kept.y = fl_random_below(random, fl_canvas_length(canvas, FL_DOWN) - kept.height + 1);
    kept.x = fl_random_below(random, fl_canvas_length(canvas, FL_ACROSS) - kept.width + 1);
    fl_canvas_crop(canvas, kept);
}

/* Resizes an image to fit inside a size, and pads the rest. The sizes and the borders are those of
 * Ultralytics' LetterBox, whose names the arguments have. */
#include <math.h>

#include "steps/geometry/sizes.h"

enum { GREY = 114 };

typedef struct letterbox {
    fl_step base;
    fl_size size;
    fl_filters filters;
    fl_padding border;
    bool may_enlarge, is_centred;
    bool has_least_border; /* True if whole strides are left out of the border. */
    int64_t stride;
} letterbox;

static fl_status configure_border(letterbox *self, fl_arguments *arguments, fl_error *error) {
    static const fl_number_rule rule = {"a whole number from 1 to 65535",
                                        FL_OPTIONAL | FL_COUNT_OF(1), 1, 65535, true};
    double stride = 32;
    self->is_centred = true;
    FL_TRY(fl_argument_flag(arguments, "center", &self->is_centred, error));
    FL_TRY(fl_argument_flag(arguments, "auto", &self->has_least_border, error));
    FL_TRY(fl_argument_number(arguments, "stride", &rule, &stride, error));
    self->stride = (int64_t)stride;
    self->border.fill.all = GREY;
    return fl_argument_border(arguments, &self->border, error);
}

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    letterbox *self = (letterbox *)step;
    self->may_enlarge = true;
    FL_TRY(fl_argument_size(arguments, &self->size, error));
    FL_TRY(fl_argument_flag(arguments, "scaleup", &self->may_enlarge, error));
    FL_TRY(fl_argument_filter(arguments, &self->filters, error));
    step->traits.is_random = self->filters.count > 1;
    return configure_border(self, arguments, error);
}

static void destroy(fl_step *step) { fl_channel_values_free(&((letterbox *)step)->border.fill); }

static fl_status bind_type(const fl_step *step, fl_type *type, fl_error *error) {
    const letterbox *self = (const letterbox *)step;
    FL_TRY(fl_bind_fill("fill", self->border.fill, type, error));
    return self->has_least_border ? fl_bind_any_size(step, type, error)
                                  : fl_bind_size(type, self->size.width, self->size.height, error);
}

/* Shares out the spare pixels of one direction. An odd pixel goes after the image. */
static void share_border(const letterbox *self, int64_t spare, int64_t *before, int64_t *after) {
    if (self->has_least_border)
        spare %= self->stride;
    *before = self->is_centred ? spare / 2 : 0;
    *after = spare - *before;
}

static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    const letterbox *self = (const letterbox *)step;
    fl_size size = fl_canvas_size(canvas);
    double scale = fmin((double)self->size.width / (double)size.width,
                        (double)self->size.height / (double)size.height);
    if (!self->may_enlarge)
        scale = fmin(scale, 1);
    int64_t width = fl_side_from(rint((double)size.width * scale));
    int64_t height = fl_side_from(rint((double)size.height * scale));
    FL_TRY(fl_canvas_resize(canvas, width, height, fl_draw_filter(random, &self->filters), error));
    fl_padding border = self->border;
    share_border(self, self->size.width - width, &border.left, &border.right);
    share_border(self, self->size.height - height, &border.top, &border.bottom);
    return fl_canvas_pad(canvas, &border, error);
}

const fl_image_step_class fl_letterbox_class = {
    FL_GEOMETRY_STEP("Letterbox", letterbox),
    .base.configure = configure,
    .base.bind_type = bind_type,
    .base.destroy = destroy,
    .fold = fold,
};

#include "steps/geometry/sizes.h"

typedef struct random_crop {
    fl_step base;
    fl_size size;
    fl_padding padding;
    bool pad_if_needed;
} random_crop;

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    random_crop *self = (random_crop *)step;
    FL_TRY(fl_argument_size(arguments, &self->size, error));
    FL_TRY(fl_argument_flag(arguments, "pad_if_needed", &self->pad_if_needed, error));
    return fl_argument_padding(arguments, &self->padding, error);
}

static void destroy(fl_step *step) { fl_channel_values_free(&((random_crop *)step)->padding.fill); }

static fl_status bind_type(const fl_step *step, fl_type *type, fl_error *error) {
    const random_crop *self = (const random_crop *)step;
    FL_TRY(fl_bind_fill("fill", self->padding.fill, type, error));
    return fl_bind_size(type, self->size.width, self->size.height, error);
}

static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    const random_crop *self = (const random_crop *)step;
    fl_padding padding = self->padding;
    int64_t width = padding.left + fl_canvas_length(canvas, FL_ACROSS) + padding.right;
    int64_t height = padding.top + fl_canvas_length(canvas, FL_DOWN) + padding.bottom;
    int64_t across = fl_max(self->size.width - width, 0),
            down = fl_max(self->size.height - height, 0);
    if ((across > 0 || down > 0) && !self->pad_if_needed)
        return FL_FAIL(error, FL_ERROR_DATA,
                       "RandomCrop needs %lldx%lld pixels, but the image has %lldx%lld; resize it "
                       "first or pass pad_if_needed=True",
                       (long long)self->size.width, (long long)self->size.height, (long long)width,
                       (long long)height);
    /* Like torchvision, add the whole shortfall to both sides, so the image can land anywhere. */
    padding.left += across;
    padding.right += across;
    padding.top += down;
    padding.bottom += down;
    FL_TRY(fl_canvas_pad(canvas, &padding, error));
    fl_canvas_crop_anywhere(canvas, self->size, random);
    return FL_OK;
}

const fl_image_step_class fl_random_crop_class = {
    FL_GEOMETRY_STEP("RandomCrop", random_crop),
    .base.traits.is_random = true,
    .base.configure = configure,
    .base.bind_type = bind_type,
    .base.destroy = destroy,
    .fold = fold,
};

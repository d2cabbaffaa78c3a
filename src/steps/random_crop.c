#include "steps/image_step.h"

typedef struct random_crop {
    fl_step base;
    fl_size size;
    fl_padding padding;
    int fill_count;
    bool pad_if_needed;
} random_crop;

static fl_status configure_padding(random_crop *self, fl_arguments *arguments, fl_error *error) {
    static const fl_number_rule sides_rule = {
        "one whole number from 0 to 65535, two (across, down) or four (left, top, right, bottom)",
        FL_OPTIONAL | FL_COUNT_OF(1) | FL_COUNT_OF(2) | FL_COUNT_OF(4), 0, 65535, true};
    static const fl_number_rule fill_rule = {
        "a level from 0 to 255, or one for each channel",
        FL_OPTIONAL | FL_COUNT_OF(1) | FL_COUNT_OF(3) | FL_COUNT_OF(4), 0, 255, false};
    static const char *const modes[] = {"constant", "edge", "reflect", "symmetric"};

    fl_numbers sides = {.count = 1}, fill = {.count = 1};
    int mode = FL_PAD_CONSTANT;
    FL_TRY(fl_argument_numbers(arguments, "padding", &sides_rule, &sides, error));
    FL_TRY(fl_argument_numbers(arguments, "fill", &fill_rule, &fill, error));
    FL_TRY(fl_argument_choice(arguments, "padding_mode", (fl_names){modes, FL_COUNT(modes)}, &mode,
                              error));
    fl_padding *padding = &self->padding;
    int64_t *targets[] = {&padding->left, &padding->top, &padding->right, &padding->bottom};
    for (int i = 0; i < 4; i++) {
        *targets[i] = (int64_t)sides.values[i % sides.count];
        padding->fill[i] = (uint8_t)fill.values[i % fill.count];
    }
    padding->mode = (fl_pad_mode)mode;
    self->fill_count = fill.count;
    return FL_OK;
}

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    random_crop *self = (random_crop *)step;
    FL_TRY(fl_argument_size(arguments, &self->size, error));
    FL_TRY(fl_argument_flag(arguments, "pad_if_needed", &self->pad_if_needed, error));
    return configure_padding(self, arguments, error);
}

static fl_status bind(const fl_step *step, fl_type *type, fl_error *error) {
    const random_crop *self = (const random_crop *)step;
    fl_image_type image;
    FL_TRY(fl_image_type_of(type, &image, error));
    if (self->fill_count > 1 && self->fill_count != image.channels)
        return FL_FAIL(error, FL_ERROR_ARGUMENT, "fill has %d values, for %lld channels",
                       self->fill_count, (long long)image.channels);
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
    /* Like torchvision, add all that is missing on both sides, so that the image lands anywhere. */
    padding.left += across;
    padding.right += across;
    padding.top += down;
    padding.bottom += down;
    FL_TRY(fl_canvas_pad(canvas, &padding, error));
    fl_region kept = {.width = self->size.width, .height = self->size.height};
    kept.y = fl_random_below(random, height + 2 * down - kept.height + 1);
    kept.x = fl_random_below(random, width + 2 * across - kept.width + 1);
    fl_canvas_crop(canvas, kept);
    return FL_OK;
}

const fl_step_class fl_random_crop_class = {
    .name = "RandomCrop",
    .size = sizeof(random_crop),
    .is_random = true,
    .run = fl_run_image_steps,
    .configure = configure,
    .bind = bind,
    .fold = fold,
};

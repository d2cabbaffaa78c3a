/* Grayscale and RGB, which change the number of an image's channels as Pillow's convert() does. */
#include "steps/image/image_step.h"

enum { GREY = 1, COLOURS = 3 };

typedef struct channel_change {
    fl_step base;
    bool makes_grey;
    int channels; /* The channels of the result. */
} channel_change;

static fl_status configure_grayscale(fl_step *step, fl_arguments *arguments, fl_error *error) {
    static const fl_number_rule rule = {"1 or 3", FL_OPTIONAL | FL_COUNT_OF(1), GREY, COLOURS,
                                        true};
    channel_change *self = (channel_change *)step;
    double channels = GREY;
    FL_TRY(fl_argument_number(arguments, "num_output_channels", &rule, &channels, error));
    if (channels != GREY && channels != COLOURS)
        return FL_REFUSE(error, "num_output_channels must be 1 or 3, not %g", channels);
    self->makes_grey = true;
    self->channels = (int)channels;
    return FL_OK;
}

static fl_status configure_rgb(fl_step *step, fl_arguments *arguments, fl_error *error) {
    ((channel_change *)step)->channels = COLOURS;
    return FL_OK;
}

static fl_status bind_type(const fl_step *step, fl_type *type, fl_error *error) {
    FL_TRY(fl_bind_same_size(step, type, error));
    if (type->pixels.is_raw)
        return FL_REFUSE(error, "it needs colours, not raw samples");
    fl_image_type image;
    FL_TRY(fl_image_type_of(type, &image, error));
    image.channels = ((const channel_change *)step)->channels;
    *type = fl_type_of_image(&image);
    return FL_OK;
}

static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    const channel_change *self = (const channel_change *)step;
    if (self->makes_grey)
        FL_TRY(fl_canvas_convert(canvas, GREY, error));
    return fl_canvas_convert(canvas, self->channels, error);
}

#define CHANNEL_CLASS(class_name, configure_it)                                                    \
    {FL_IMAGE_STEP(class_name, channel_change), .base.configure = (configure_it),                  \
     .base.bind_type = bind_type, .fold = fold}

const fl_image_step_class fl_grayscale_class = CHANNEL_CLASS("Grayscale", configure_grayscale);
const fl_image_step_class fl_rgb_class = CHANNEL_CLASS("RGB", configure_rgb);

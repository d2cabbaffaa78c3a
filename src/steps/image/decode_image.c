#include "steps/image/image_step.h"

typedef struct decode_image {
    fl_step base;
    int channels;
    bool exif;
} decode_image;

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    static const char *const modes[] = {"RGB", "L", "RGBA"};
    static const int channels[] = {3, 1, 4};
    decode_image *self = (decode_image *)step;
    int mode = 0;
    FL_TRY(fl_argument_choice(arguments, "mode", (fl_names){modes, FL_COUNT(modes)}, &mode, error));
    self->channels = channels[mode];
    self->exif = true;
    return fl_argument_flag(arguments, "exif", &self->exif, error);
}

static fl_status bind_type(const fl_step *step, fl_type *type, fl_error *error) {
    if (type->dtype != FL_BYTES)
        return FL_REFUSE(error,
                         "it needs encoded bytes, not %s; put it before the other image steps",
                         fl_type_label(type).text);
    int channels = ((const decode_image *)step)->channels;
    *type = fl_type_of_image(&(fl_image_type){.dtype = FL_UINT8,
                                              .channels = channels,
                                              .height = FL_UNEVEN,
                                              .width = FL_UNEVEN,
                                              .channels_last = false});
    return FL_OK;
}

static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    const decode_image *self = (const decode_image *)step;
    canvas->format.channels = self->channels;
    if (!self->exif)
        fl_canvas_orient(canvas, 1);
    return FL_OK;
}

const fl_image_step_class fl_decode_image_class = {
    FL_IMAGE_STEP("DecodeImage", decode_image),
    .base.configure = configure,
    .base.bind_type = bind_type,
    .fold = fold,
};

#include "steps/image/image_step.h"

typedef struct decode_image {
    fl_step base;
    bool is_raw, exif;
    fl_dtype dtype;
    int64_t channels; /* For raw samples it may be FL_UNEVEN, or 0 until the step is settled. */
} decode_image;

static fl_status read_channels(decode_image *self, fl_arguments *arguments, fl_error *error) {
    static const fl_number_rule rule = {"\"any\", or a whole number from 1 to 65535",
                                        FL_OPTIONAL | FL_COUNT_OF(1), 1, FL_MOST_CHANNELS, true};
    if (!self->is_raw && fl_argument_is_given(arguments, "channels"))
        return FL_REFUSE(error, "channels needs mode=\"raw\"");
    double channels = (double)self->channels;
    if (fl_argument_is_word(arguments, "channels", "any"))
        channels = FL_UNEVEN;
    else
        FL_TRY(fl_argument_number(arguments, "channels", &rule, &channels, error));
    self->channels = (int64_t)channels;
    self->base.traits.is_unsettled = self->channels == 0;
    return FL_OK;
}

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    static const char *const modes[] = {"RGB", "L", "RGBA", "raw"};
    static const int channels[] = {3, 1, 4, 0};
    static const char *const dtypes[] = {"uint8", "uint16", "float32"};
    decode_image *self = (decode_image *)step;
    int mode = 0, dtype = 0;
    FL_TRY(fl_argument_choice(arguments, "mode", (fl_names){modes, FL_COUNT(modes)}, &mode, error));
    FL_TRY(fl_argument_choice(arguments, "dtype", (fl_names){dtypes, FL_COUNT(dtypes)}, &dtype,
                              error));
    fl_dtype_parse(dtypes[dtype], &self->dtype);
    self->channels = channels[mode];
    self->is_raw = self->channels == 0;
    self->exif = true;
    FL_TRY(fl_argument_flag(arguments, "exif", &self->exif, error));
    step->traits.ignores_orientation = !self->exif;
    return read_channels(self, arguments, error);
}

/* Describes the file as the array of one pixel, whose length is the number of channels. */
static fl_status inspect_sample(const fl_step *step, fl_bytes file, fl_array *out,
                                fl_error *error) {
    fl_image image;
    FL_TRY(fl_image_open(&image, file.data, file.size, error));
    *out = (fl_array){.dtype = FL_UINT8, .ndim = 1, .shape = {image.stored.channels}};
    return FL_OK;
}

static void write_settled(const fl_step *step, const fl_type *pixel, fl_vector *json) {
    const decode_image *self = (const decode_image *)step;
    fl_vector_print(json, "{\"mode\": \"raw\", \"dtype\": \"%s\", \"exif\": %s, \"channels\": ",
                    fl_dtype_name(self->dtype), self->exif ? "true" : "false");
    if (pixel->shape[0] == FL_UNEVEN)
        fl_vector_print(json, "\"any\"}");
    else
        fl_vector_print(json, "%lld}", (long long)pixel->shape[0]);
}

static fl_status bind_type(const fl_step *step, fl_type *type, fl_error *error) {
    const decode_image *self = (const decode_image *)step;
    if (type->dtype != FL_BYTES)
        return FL_REFUSE(error,
                         "it needs encoded bytes, not %s; put it before the other image steps",
                         fl_type_label(type).text);
    if (step->traits.is_unsettled)
        return FL_REFUSE(error, "it cannot look at the rows here; pass it channels");
    *type = fl_type_of_image(&(fl_image_type){.dtype = self->dtype,
                                              .channels = self->channels,
                                              .height = FL_UNEVEN,
                                              .width = FL_UNEVEN,
                                              .pixels = {.is_raw = self->is_raw}});
    return FL_OK;
}

static fl_status fold(const fl_step *step, fl_canvas *canvas, fl_random *random, fl_error *error) {
    const decode_image *self = (const decode_image *)step;
    int channels = self->is_raw ? canvas->source.stored.channels : (int)self->channels;
    if (channels != self->channels && self->channels != FL_UNEVEN)
        return FL_FAIL(error, FL_ERROR_DATA,
                       "the image has %d channel%s, but the column has %lld; to keep such images, "
                       "pass channels=\"any\" to DecodeImage",
                       channels, channels == 1 ? "" : "s", (long long)self->channels);
    canvas->is_raw = self->is_raw;
    canvas->dtype = canvas->format.dtype = self->dtype;
    canvas->format.channels = channels;
    if (!self->exif)
        fl_canvas_orient(canvas, 1);
    return fl_canvas_check_size(canvas, "is", canvas->source.width, canvas->source.height, error);
}

const fl_image_step_class fl_decode_image_class = {
    FL_IMAGE_STEP("DecodeImage", decode_image),
    .base.configure = configure,
    .base.inspect_sample = inspect_sample,
    .base.write_settled = write_settled,
    .base.bind_type = bind_type,
    .fold = fold,
};

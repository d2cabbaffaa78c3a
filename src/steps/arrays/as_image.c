/* Takes arrays as images whose channels lie where the user says, whatever their shape suggests. */
#include "steps/image/painter.h"

typedef struct as_image {
    fl_step base;
    bool channels_last;
    int channels; /* 0 if it was not given. */
} as_image;

static fl_status configure(fl_step *step, fl_arguments *arguments, fl_error *error) {
    static const char *const layouts[] = {"CHW", "HWC"};
    static const fl_number_rule rule = {"a whole number from 1 to 65535",
                                        FL_OPTIONAL | FL_COUNT_OF(1), 1, FL_MOST_CHANNELS, true};
    as_image *self = (as_image *)step;
    int layout = -1;
    double channels = 0;
    FL_TRY(fl_argument_choice(arguments, "layout", (fl_names){layouts, FL_COUNT(layouts)}, &layout,
                              error));
    FL_TRY(fl_argument_number(arguments, "channels", &rule, &channels, error));
    self->channels_last = layout == 1;
    self->channels = (int)channels;
    return FL_OK;
}

/* Returns the type of the input, with the user's layout and channels in it. */
static fl_type as_told(const as_image *self, fl_type type) {
    int64_t *channels = &type.shape[type.ndim - (self->channels_last ? 1 : 3)];
    if (*channels == FL_UNEVEN && self->channels > 0)
        *channels = self->channels;
    type.layout = self->channels_last ? FL_LAYOUT_CHANNELS_LAST : FL_LAYOUT_CHANNELS_FIRST;
    if (type.pixels.sampled_channels_last != self->channels_last)
        type.pixels.sampled_channels = 0;
    type.pixels.is_raw = !fl_holds_colours(&type);
    return type;
}

static fl_status bind_type(const fl_step *step, fl_type *type, fl_error *error) {
    const as_image *self = (const as_image *)step;
    if (type->layout != FL_LAYOUT_UNKNOWN)
        return FL_REFUSE(error, "the column is already an image; put it before the image steps");
    if (type->ndim < 3)
        return FL_REFUSE(error, "it needs arrays with an axis of channels, not %s",
                         fl_type_label(type).text);
    fl_type told = as_told(self, *type);
    fl_image_type image;
    FL_TRY(fl_image_type_of(&told, &image, error));
    if (self->channels > 0 && self->channels != image.channels)
        return FL_REFUSE(error, "%s does not have %d channels there", fl_type_label(type).text,
                         self->channels);
    image.channels_last = false;
    *type = fl_type_of_image(&image);
    return FL_OK;
}

static fl_status paint_row(fl_painter *painter, fl_error *error) {
    const fl_column *column = painter->work->inputs[0];
    fl_type type = as_told((const as_image *)painter->work->chain[0].step, column->type);
    fl_array value = fl_column_get(column, painter->slot);
    if (!value.data)
        return FL_FAIL(error, FL_ERROR_DATA, "the image is missing");
    fl_image first;
    FL_TRY(fl_open_array(&type, &value, &first, &painter->frames, error));
    return fl_paint_frames(painter, first, error);
}

static fl_status run(const fl_step *step, fl_step_work *work, fl_error *error) {
    return fl_paint_rows(work, paint_row, error);
}

const fl_step_class fl_as_image_class = {
    .name = "AsImage",
    .size = sizeof(as_image),
    .traits = {.is_heavy = true, .runs_chain_of = FL_IMAGE_FAMILY},
    .configure = configure,
    .bind = fl_bind_one_column,
    .bind_type = bind_type,
    .run = run,
};

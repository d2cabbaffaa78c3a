#include "steps/image/image_step.h"

#include <math.h>

#include "steps/image/jpeg_indexes.h"

fl_image_type fl_name_dimensions(const fl_type *type, const int64_t *shape) {
    if (type->ndim < 3)
        return (fl_image_type){.dtype = type->dtype,
                               .channels = 1,
                               .height = shape[0],
                               .width = shape[1],
                               .channels_last = false};
    int64_t frames = type->ndim == 4 ? *shape++ : 0;
    if (fl_has_channels_last(type))
        return (fl_image_type){.dtype = type->dtype,
                               .channels = shape[2],
                               .height = shape[0],
                               .width = shape[1],
                               .channels_last = true,
                               .frames = frames};
    return (fl_image_type){.dtype = type->dtype,
                           .channels = shape[0],
                           .height = shape[1],
                           .width = shape[2],
                           .channels_last = false,
                           .frames = frames};
}

int64_t fl_channels_of(const fl_type *type) {
    int64_t channels = fl_name_dimensions(type, type->shape).channels;
    return channels == FL_UNEVEN && type->pixels.sampled_channels > 0
               ? type->pixels.sampled_channels
               : channels;
}

bool fl_holds_colours(const fl_type *type) {
    return type->dtype == FL_UINT8 && (fl_channels_of(type) == 1 || fl_channels_of(type) == 3);
}

static fl_status check_dtype(const fl_type *type, fl_error *error) {
    fl_dtype dtype = type->dtype;
    bool is_normalised = type->pixels.is_normalised && fl_dtype_is_float(dtype);
    if (dtype == FL_FLOAT32 && is_normalised)
        return FL_REFUSE(error,
                         "the pixels are already normalised; put it before Normalize or ToTensor");
    if (dtype == FL_UINT8 || dtype == FL_UINT16 || dtype == FL_FLOAT32)
        return FL_OK;
    return FL_REFUSE(error, "it needs encoded images, or uint8, uint16 or float32 pixels, not %s%s",
                     fl_type_label(type).text,
                     type->layout != FL_LAYOUT_UNKNOWN ? "; put it before Normalize or Cast"
                     : dtype == FL_TEXT ? "; if those are paths or URLs, put Download() before it"
                     : fl_dtype_is_number(dtype) && type->ndim >= 2
                         ? "; put Cast(\"float32\") before it"
                         : "");
}

/* The channels may differ between rows only if the layout is known without them. */
static bool has_shape_of_images(const fl_type *type) {
    if (type->ndim < 2 || type->ndim > 4 || (type->ndim == 4 && type->shape[0] == 0))
        return false;
    int64_t channels = fl_channels_of(type);
    return channels == FL_UNEVEN ? type->layout != FL_LAYOUT_UNKNOWN
                                 : channels >= 1 && channels <= FL_MOST_CHANNELS;
}

fl_status fl_image_type_of(const fl_type *type, fl_image_type *out, fl_error *error) {
    if (type->dtype == FL_BYTES && type->ndim == 0) {
        *out = (fl_image_type){.dtype = FL_UINT8,
                               .channels = 3,
                               .height = FL_UNEVEN,
                               .width = FL_UNEVEN,
                               .channels_last = false};
        return FL_OK;
    }
    FL_TRY(check_dtype(type, error));
    if (!has_shape_of_images(type))
        return FL_REFUSE(error,
                         "it needs pixels shaped (C, H, W), (H, W, C) or (H, W), or clips shaped "
                         "(T, C, H, W) or (T, H, W, C), with the same channels in every row, not "
                         "%s; convert images of mixed modes to one first",
                         fl_type_label(type).text);
    *out = fl_name_dimensions(type, type->shape);
    out->channels = fl_channels_of(type);
    out->pixels.is_raw = type->pixels.is_raw;
    /* Results are C,H,W unless ChannelsLast has asked otherwise. */
    out->channels_last = type->layout == FL_LAYOUT_CHANNELS_LAST;
    return FL_OK;
}

fl_type fl_type_of_image(const fl_image_type *image) {
    bool is_last = image->channels_last, is_clip = image->frames != 0;
    fl_type type = {.dtype = image->dtype,
                    .ndim = 3 + is_clip,
                    .shape = {image->frames},
                    .pixels = image->pixels,
                    .layout = is_last ? FL_LAYOUT_CHANNELS_LAST : FL_LAYOUT_CHANNELS_FIRST};
    int64_t *shape = type.shape + is_clip;
    shape[is_last ? 2 : 0] = image->channels;
    shape[is_last ? 0 : 1] = image->height;
    shape[is_last ? 1 : 2] = image->width;
    return type;
}

fl_status fl_bind_size(fl_type *type, int64_t width, int64_t height, fl_error *error) {
    fl_image_type image;
    FL_TRY(fl_image_type_of(type, &image, error));
    image.width = width;
    image.height = height;
    *type = fl_type_of_image(&image);
    return FL_OK;
}

fl_status fl_bind_any_pixels(const fl_step *step, fl_type *type, fl_error *error) {
    return fl_bind_channel_count(NULL, 0, type, error);
}

fl_status fl_bind_channel_count(const char *name, int count, fl_type *type, fl_error *error) {
    fl_image_type image;
    FL_TRY(fl_image_type_of(type, &image, error));
    if (count > 1 && image.channels == FL_UNEVEN)
        return FL_REFUSE(error, "%s has %d values, but the number of channels varies", name, count);
    if (count > 1 && count != image.channels)
        return FL_REFUSE(error, "%s has %d values, for %lld channels", name, count,
                         (long long)image.channels);
    *type = fl_type_of_image(&image);
    return FL_OK;
}

fl_status fl_bind_fill(const char *name, fl_channel_values fill, fl_type *type, fl_error *error) {
    FL_TRY(fl_bind_channel_count(name, fill.count, type, error));
    float highest = type->dtype == FL_UINT8 ? UINT8_MAX : UINT16_MAX;
    for (int i = 0; type->dtype != FL_FLOAT32 && i < fl_max(fill.count, 1); i++) {
        float value = fl_channel_value(fill, i);
        if (isnan(value) || value < 0 || value > highest)
            return FL_REFUSE(error, "on %s pixels %s must be from 0 to %g, not %g",
                             fl_dtype_name(type->dtype), name, highest, value);
    }
    return FL_OK;
}

fl_status fl_bind_same_size(const fl_step *step, fl_type *type, fl_error *error) {
    return fl_bind_values(NULL, 0, type, error);
}

fl_status fl_bind_values(const char *name, int count, fl_type *type, fl_error *error) {
    fl_image_type image;
    FL_TRY(fl_image_type_of(type, &image, error));
    if (image.dtype != FL_UINT8 || !fl_is_channel_count(image.channels))
        return FL_REFUSE(error,
                         "it needs uint8 pixels with 1, 3 or 4 channels, not %s; wider pixels can "
                         "only be cropped, flipped, resized, padded, erased and normalised, so "
                         "leave it out%s",
                         fl_type_label(type).text,
                         image.dtype == FL_FLOAT32 && fl_is_channel_count(image.channels)
                             ? " or, if a Cast has widened them, put it before that"
                             : "");
    return fl_bind_channel_count(name, count, type, error);
}

fl_status fl_bind_image_step(const fl_step *step, const fl_bind_context *context,
                             fl_schema *results, fl_step_traits *traits, fl_error *error) {
    FL_TRY(fl_bind_one_column(step, context, results, traits, error));
    traits->is_heavy = traits->joins_chain = true;
    traits->runs_chain_of = FL_IMAGE_FAMILY;
    if (fl_schema_type(context->inputs, 0)->dtype == FL_BYTES) {
        traits->shares_input = true;
        traits->loader_state = &fl_jpeg_index_state;
    }
    return FL_OK;
}

#include "steps/image/image_step.h"

#include "steps/image/jpeg_indexes.h"

/* An array that no image step made is read as (C, H, W) if possible, and else as (H, W, C). */
static bool stored_channels_last(const fl_type *type) {
    if (type->layout != FL_LAYOUT_UNKNOWN)
        return type->layout == FL_LAYOUT_CHANNELS_LAST;
    return !fl_is_channel_count(type->shape[type->ndim - 3]);
}

fl_image_type fl_name_dimensions(const fl_type *type, const int64_t *shape) {
    if (type->ndim < 3)
        return (fl_image_type){.dtype = type->dtype,
                               .channels = 1,
                               .height = shape[0],
                               .width = shape[1],
                               .channels_last = false};
    int64_t frames = type->ndim == 4 ? *shape++ : 0;
    if (stored_channels_last(type))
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

fl_status fl_image_type_of(const fl_type *type, fl_image_type *out, fl_error *error) {
    if (type->dtype == FL_BYTES && type->ndim == 0) {
        *out = (fl_image_type){.dtype = FL_UINT8,
                               .channels = 3,
                               .height = FL_UNEVEN,
                               .width = FL_UNEVEN,
                               .channels_last = false};
        return FL_OK;
    }
    if (type->dtype != FL_UINT8)
        return FL_REFUSE(
            error, "it needs encoded images or uint8 pixels, not %s%s", fl_type_label(type).text,
            type->layout != FL_LAYOUT_UNKNOWN ? "; put it before Normalize or Cast"
            : type->dtype == FL_TEXT ? "; if those are paths or URLs, put Download() before it"
                                     : "");
    *out = fl_name_dimensions(type, type->shape);
    if (type->ndim < 2 || type->ndim > 4 || (type->ndim == 4 && out->frames == 0) ||
        !fl_is_channel_count(out->channels))
        return FL_REFUSE(
            error,
            "it needs pixels shaped (C, H, W), (H, W, C) or (H, W), or clips shaped (T, "
            "C, H, W) or "
            "(T, H, W, C), with the same 1, 3 or 4 channels in every row, not %s; "
            "convert images of mixed modes to one first",
            fl_type_label(type).text);
    /* Results are C,H,W unless ChannelsLast has asked otherwise. */
    out->channels_last = type->layout == FL_LAYOUT_CHANNELS_LAST;
    return FL_OK;
}

fl_type fl_type_of_image(const fl_image_type *image) {
    bool is_last = image->channels_last, is_clip = image->frames != 0;
    fl_type type = {.dtype = image->dtype,
                    .ndim = 3 + is_clip,
                    .shape = {image->frames},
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

fl_status fl_bind_same_size(const fl_step *step, fl_type *type, fl_error *error) {
    return fl_bind_values(NULL, 0, type, error);
}

fl_status fl_bind_values(const char *name, int count, fl_type *type, fl_error *error) {
    fl_image_type image;
    FL_TRY(fl_image_type_of(type, &image, error));
    if (count > 1 && count != image.channels)
        return FL_REFUSE(error, "%s has %d values, for %lld channels", name, count,
                         (long long)image.channels);
    *type = fl_type_of_image(&image);
    return FL_OK;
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

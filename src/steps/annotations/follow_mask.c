/* A mask is an image file of one channel, or an array of any dtype whose last two dimensions are
 * the image's. Every plane goes through the same mask map.
 *
 * An array is a stack of instances if its first dimension can count the objects. Its planes are
 * then dropped with their boxes. */
#include "formats/outlines/outlines.h"
#include "image/annotations/mask_file.h"
#include "image/annotations/mask_map.h"
#include "steps/annotations/follower.h"

/* An array that no image step made is read as (C, H, W), unless only (H, W, C) makes sense. */
static bool is_interleaved(const fl_type *type) {
    if (type->ndim < 3 || type->layout != FL_LAYOUT_UNKNOWN)
        return type->ndim >= 3 && type->layout == FL_LAYOUT_CHANNELS_LAST;
    return !fl_is_channel_count(type->shape[type->ndim - 3]) &&
           fl_is_channel_count(type->shape[type->ndim - 1]);
}

static bool is_stack(const fl_follower *self, const fl_type *type) {
    if (self->objects == FL_NO_OBJECTS || type->ndim < 3 || is_interleaved(type) ||
        fl_begins_with_frames(self, type))
        return false;
    int64_t length = type->shape[0];
    if (length == FL_UNEVEN)
        return true;
    return self->drops_boxes && (length == self->objects || !fl_is_channel_count(length));
}

/* Reorders the lengths of a mask of this type to (..., C, H, W), and returns how many there are. */
static int put_channels_first(const fl_type *type, const int64_t *given, int64_t *out) {
    if (type->ndim < 3) {
        memcpy(out, (int64_t[]){1, given[0], given[1]}, 3 * sizeof *out);
        return 3;
    }
    int channels_at = type->ndim - 3;
    memcpy(out, given, (size_t)type->ndim * sizeof *out);
    for (int i = 0; is_interleaved(type) && i < 3; i++)
        out[channels_at + i] = given[channels_at + (i + 2) % 3];
    return type->ndim;
}

/* Changes lengths that are (..., C, H, W) to those of a result of this size and layout. */
static void shape_result(int64_t *shape, int ndim, const int64_t size[2], fl_layout layout) {
    int64_t *last = shape + ndim - 3;
    if (layout == FL_LAYOUT_CHANNELS_LAST)
        memcpy(last, (int64_t[]){size[FL_DOWN], size[FL_ACROSS], last[0]}, 3 * sizeof *shape);
    else
        memcpy(last + 1, (int64_t[]){size[FL_DOWN], size[FL_ACROSS]}, 2 * sizeof *shape);
}

static fl_status cast_fill(const fl_follower *self, fl_dtype dtype, void *out, fl_error *error) {
    if (fl_cast(out, dtype, &self->mask_fill, FL_FLOAT64, 1, true) == 1)
        return FL_OK;
    if (dtype == FL_UINT8)
        return FL_REFUSE(error,
                         "mask_fill must be from 0 to 255, not %.17g; for other labels, pass a "
                         "mask_dtype such as \"int64\"",
                         self->mask_fill);
    return FL_REFUSE(error, "mask_fill is %.17g, which a mask of %s cannot hold", self->mask_fill,
                     fl_dtype_name(dtype));
}

static fl_status bind(const fl_follower *self, fl_type *type, fl_error *error) {
    bool is_file = type->dtype == FL_BYTES && type->ndim == 0;
    if (!is_file && (!fl_dtype_is_number(type->dtype) || type->ndim < 2))
        return FL_REFUSE(
            error, "a mask must be an encoded image, or numbers shaped (..., H, W), not %s%s",
            fl_type_label(type).text,
            type->dtype == FL_TEXT
                ? "; if those are paths or URLs, transform that column with Download() first"
                : "");
    if (!is_interleaved(type))
        FL_TRY(fl_check_objects_are_first(self, type, error));
    fl_type result = {.dtype = is_file ? FL_UINT8 : type->dtype,
                      .layout = type->layout == FL_LAYOUT_CHANNELS_LAST ? FL_LAYOUT_CHANNELS_LAST
                                                                        : FL_LAYOUT_CHANNELS_FIRST};
    if (self->mask_dtype != FL_OWN_DTYPE)
        result.dtype = (fl_dtype)self->mask_dtype;
    result.ndim = put_channels_first(type, type->shape, result.shape);
    shape_result(result.shape, result.ndim, self->size, result.layout);
    if (self->drops_boxes && is_stack(self, type))
        result.shape[0] = FL_UNEVEN;
    *type = result;
    return cast_fill(self, result.dtype, &(uint64_t){0}, error);
}

/* ---- One row */

/* A row's labels, ready to be moved. */
typedef struct mask {
    fl_array labels; /* Its shape is (..., C, H, W), whatever the order in memory. */
    fl_buffer *held; /* Owns the labels if they have been decoded or converted. */
    bool is_stack;
} mask;

fl_status fl_check_mask_size(const int64_t size[2], const fl_geometry *geometry, fl_error *error) {
    if (memcmp(size, geometry->before, sizeof geometry->before) == 0)
        return FL_OK;
    return FL_FAIL(error, FL_ERROR_DATA, "the mask is %lldx%lld, but the image is %lldx%lld",
                   (long long)size[0], (long long)size[1], (long long)geometry->before[0],
                   (long long)geometry->before[1]);
}

static fl_status decode(const fl_followed_row *row, const fl_array *file, mask *out,
                        fl_error *error) {
    fl_image image;
    int64_t size[2];
    FL_TRY(fl_mask_file_open(&image, file->data, file->size, size, error));
    FL_TRY(fl_check_mask_size(size, &row->measurement.geometry, error));
    FL_TRY(fl_mask_file_decode(&image, row->budget, &out->held, error));
    out->labels =
        (fl_array){image.stored.dtype, 3, {1, size[FL_DOWN], size[FL_ACROSS]}, out->held->data};
    return FL_OK;
}

static fl_status open_mask(const fl_follower *self, const fl_followed_row *row, mask *out,
                           fl_error *error) {
    const fl_type *type = &row->in->type;
    out->is_stack = is_stack(self, type);
    fl_array value = out->is_stack ? fl_entries_of(row) : fl_column_get(row->in, row->slot);
    if (!value.data)
        return FL_FAIL(error, FL_ERROR_DATA, "the mask is missing");
    if (value.dtype == FL_BYTES)
        return decode(row, &value, out, error);
    out->labels = value;
    int ndim = out->labels.ndim = put_channels_first(type, value.shape, out->labels.shape);
    const int64_t *shape = out->labels.shape;
    /* As in torchvision, a single plane beside another number of boxes is not an instance. */
    out->is_stack &= shape[0] != 1 || row->measurement.objects == 1;
    if (out->is_stack)
        FL_TRY(fl_check_entries(row, shape[0], error));
    if (fl_shape_bytes(FL_UINT8, ndim - 2, shape) == 0)
        return FL_OK;
    return fl_check_mask_size((int64_t[]){shape[ndim - 1], shape[ndim - 2]},
                              &row->measurement.geometry, error);
}

static fl_status convert(mask *self, fl_dtype dtype, fl_budget *budget, fl_error *error) {
    fl_array *labels = &self->labels;
    if (labels->dtype == dtype)
        return FL_OK;
    int64_t count = fl_shape_bytes(FL_UINT8, labels->ndim, labels->shape);
    fl_buffer *converted;
    FL_TRY(fl_buffer_create(budget, count * fl_dtype_size(dtype), &converted, error));
    int64_t done = fl_cast(converted->data, dtype, labels->data, labels->dtype, count, true);
    if (done < count)
        fl_error_set(error, FL_ERROR_DATA,
                     "the mask has the label %.17g, which %s cannot hold; pass mask_dtype=\"%s\"",
                     fl_number_at(labels->data, labels->dtype, done), fl_dtype_name(dtype),
                     fl_dtype_name(labels->dtype));
    fl_buffer_release(self->held);
    self->held = converted;
    labels->data = converted->data;
    labels->dtype = dtype;
    return done < count ? FL_ERROR_DATA : FL_OK;
}

/* How the planes of an array lie in memory. */
typedef struct planes {
    uint8_t *data;
    size_t pixel_size, plane_size;
    size_t interleaved; /* How many channels alternate, which is 1 if each plane lies apart. */
} planes;

static planes planes_of(void *data, fl_dtype dtype, const int64_t size[2], int64_t interleaved) {
    size_t pixel_size = (size_t)fl_dtype_size(dtype);
    return (planes){data, pixel_size, (size_t)(size[0] * size[1]) * pixel_size,
                    (size_t)interleaved};
}

static fl_label_plane plane_at(const planes *all, int64_t index) {
    size_t channel = (size_t)index % all->interleaved;
    return (fl_label_plane){all->data + ((size_t)index - channel) * all->plane_size +
                                channel * all->pixel_size,
                            all->interleaved * all->pixel_size};
}

static fl_status write_result(const fl_follower *self, const fl_followed_row *row, const mask *in,
                              const fl_mask_map *map, fl_error *error) {
    const fl_type *type = &row->out->type;
    fl_array result = in->labels;
    if (in->is_stack)
        result.shape[0] = row->measurement.box_count;
    int64_t entries = result.shape[0], channels = result.shape[result.ndim - 3];
    int64_t each = fl_shape_bytes(FL_UINT8, result.ndim - 3, result.shape + 1);
    shape_result(result.shape, result.ndim, map->after, type->layout);
    FL_TRY(fl_column_reserve(row->out, row->slot, result.shape, &result.data, error));

    uint64_t fill;
    FL_TRY(cast_fill(self, type->dtype, &fill, error));
    planes from = planes_of(in->labels.data, type->dtype, map->before,
                            is_interleaved(&row->in->type) ? channels : 1);
    planes to =
        planes_of(result.data, type->dtype, map->after, is_interleaved(type) ? channels : 1);
    for (int64_t entry = 0; entry < entries; entry++) {
        int64_t source = in->is_stack ? row->measurement.boxes[entry].index : entry;
        for (int64_t i = 0; i < each; i++)
            fl_mask_map_apply(map, plane_at(&to, entry * each + i),
                              plane_at(&from, source * each + i), to.pixel_size, &fill);
    }
    return FL_OK;
}

static fl_status replay(const fl_follower *self, const fl_followed_row *row, fl_error *error) {
    if (fl_type_is_outlines(&row->in->type)) {
        uint64_t fill = 0;
        FL_TRY(cast_fill(self, row->out->type.dtype, &fill, error));
        return fl_follow_outlines(row, fill, error);
    }
    mask in = {0};
    fl_mask_map map = {0};
    fl_status status = open_mask(self, row, &in, error);
    if (status == FL_OK)
        status = convert(&in, row->out->type.dtype, row->budget, error);
    if (status == FL_OK)
        status = fl_mask_map_create(&map, &row->measurement.geometry, row->budget, error);
    if (status == FL_OK)
        status = write_result(self, row, &in, &map, error);
    fl_mask_map_free(&map);
    fl_buffer_release(in.held);
    return status;
}

const fl_follower_class fl_mask_follower = {.bind = bind, .replay = replay};

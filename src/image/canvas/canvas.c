#include "image/canvas/canvas.h"

#include "base/assert.h"
#include "base/input_limits.h"
#include "base/numbers.h"
#include "image/canvas/moves.h"

static fl_axis whole_axis(int64_t length) {
    return (fl_axis){{0, length, false}, length, {0, length, false}};
}

static int stored_axis(const fl_canvas *canvas, fl_direction direction) {
    return (direction == FL_DOWN) != canvas->transposed;
}

static void mirror(fl_canvas *canvas, fl_direction direction) {
    fl_pixel_span *window = &canvas->axes[stored_axis(canvas, direction)].window;
    window->mirrored = !window->mirrored;
}

void fl_canvas_orient(fl_canvas *canvas, int orientation) {
    canvas->axes[FL_ACROSS] = whole_axis(canvas->source.width);
    canvas->axes[FL_DOWN] = whole_axis(canvas->source.height);
    canvas->resized = false;
    canvas->filter = FL_FILTER_NEAREST;
    canvas->transposed = orientation >= 5;
    /* Orientations 5 to 8 are 1 to 4 after a transposition. */
    int flips = (orientation - 1) % 4;
    if (flips == 1 || flips == 2)
        mirror(canvas, FL_ACROSS);
    if (flips == 2 || flips == 3)
        mirror(canvas, FL_DOWN);
}

void fl_canvas_init(fl_canvas *canvas, const fl_image *source, fl_budget *budget) {
    fl_dtype dtype = fl_image_is_array(source) ? source->stored.dtype : FL_UINT8;
    *canvas = (fl_canvas){
        .source = *source,
        .dtype = dtype,
        .is_raw = source->is_raw,
        .format = {.channels = source->channels > 0 ? source->channels : 3,
                   .dtype = dtype,
                   .deviation = {.all = 1}},
        .budget = budget,
    };
    fl_canvas_orient(canvas, source->orientation);
}

void fl_canvas_free(fl_canvas *canvas) {
    fl_buffer_release(canvas->held);
    fl_vector_free(&canvas->erasures);
}

int64_t fl_canvas_length(const fl_canvas *canvas, fl_direction direction) {
    return canvas->axes[stored_axis(canvas, direction)].window.length;
}

void fl_canvas_record(fl_canvas *canvas, fl_move move) {
    if (!canvas->moves)
        return;
    move.before[FL_ACROSS] = fl_canvas_length(canvas, FL_ACROSS);
    move.before[FL_DOWN] = fl_canvas_length(canvas, FL_DOWN);
    fl_vector_add(canvas->moves, &move, sizeof move);
}

static void narrow(fl_pixel_span *window, int64_t start, int64_t length) {
    window->start += window->mirrored ? window->length - start - length : start;
    window->length = length;
}

void fl_canvas_crop(fl_canvas *canvas, fl_region region) {
    fl_canvas_record(canvas, (fl_move){.kind = FL_MOVE_CROP,
                                       .after = {region.width, region.height},
                                       .shift = {-region.x, -region.y}});
    narrow(&canvas->axes[stored_axis(canvas, FL_ACROSS)].window, region.x, region.width);
    narrow(&canvas->axes[stored_axis(canvas, FL_DOWN)].window, region.y, region.height);
}

void fl_canvas_flip(fl_canvas *canvas, fl_direction direction) {
    int64_t width = fl_canvas_length(canvas, FL_ACROSS), height = fl_canvas_length(canvas, FL_DOWN);
    fl_canvas_record(canvas,
                     (fl_move){.kind = FL_MOVE_FLIP, .after = {width, height}, .flip = direction});
    mirror(canvas, direction);
}

static int64_t pixel_size(const fl_canvas *canvas) {
    return canvas->format.channels * fl_dtype_size(canvas->dtype);
}

fl_status fl_canvas_check_size(const fl_canvas *canvas, const char *verb, int64_t width,
                               int64_t height, fl_error *error) {
    FL_TRY(fl_image_check_size(verb, width, height, error));
    int64_t weight = fl_divide_up(pixel_size(canvas), FL_PIXEL_BYTES);
    fl_status status = fl_limit_check(FL_LIMIT_PIXELS, width * height * weight, "that", error);
    if (status != FL_OK)
        fl_error_prefix(error, "the image %s %lldx%lld, and a pixel of %d %s counts as %lld", verb,
                        (long long)width, (long long)height, canvas->format.channels,
                        fl_dtype_name(canvas->dtype), (long long)weight);
    return status;
}

fl_status fl_canvas_create_raster(const fl_canvas *canvas, int64_t width, int64_t height,
                                  fl_buffer **out, fl_error *error) {
    FL_TRY(fl_canvas_check_size(canvas, "would be", width, height, error));
    return fl_buffer_create(canvas->budget, width * height * pixel_size(canvas), out, error);
}

void fl_canvas_start_from(fl_canvas *canvas, fl_buffer *raster, int64_t width, int64_t height) {
    fl_buffer_release(canvas->held);
    canvas->held = raster;
    canvas->source = fl_image_from_array(raster ? raster->data : NULL, canvas->dtype, width, height,
                                         canvas->format.channels, false);
    fl_canvas_orient(canvas, 1);
}

/* Returns true if nothing has been recorded since the canvas was last rasterised. */
static bool is_as_held(const fl_canvas *canvas) {
    const fl_axis *across = &canvas->axes[FL_ACROSS], *down = &canvas->axes[FL_DOWN];
    return canvas->held && canvas->source.stored.dtype == canvas->dtype &&
           canvas->source.channels == canvas->format.channels && !canvas->resized &&
           !across->window.mirrored && !down->window.mirrored &&
           across->window.length == canvas->source.width &&
           down->window.length == canvas->source.height;
}

fl_status fl_canvas_rasterise(fl_canvas *canvas, fl_raster *out, fl_error *error) {
    FL_ASSERT(!canvas->only_measures);
    int64_t width = fl_canvas_length(canvas, FL_ACROSS), height = fl_canvas_length(canvas, FL_DOWN);
    fl_pixel_format plain = {.channels = canvas->format.channels, .dtype = canvas->dtype};
    if (!is_as_held(canvas)) {
        fl_buffer *raster;
        FL_TRY(fl_canvas_create_raster(canvas, width, height, &raster, error));
        fl_status status = fl_canvas_render(canvas, &plain, raster->data, error);
        fl_canvas_start_from(canvas, raster, width, height);
        FL_TRY(status);
    }
    *out = (fl_raster){canvas->held->data, width, height, plain.channels};
    return FL_OK;
}

/* The wide pass reads an array of any narrower dtype, so an array need not be converted now. */
fl_status fl_canvas_finish_cast(fl_canvas *canvas, fl_error *error) {
    if (canvas->format.dtype != FL_FLOAT32 || canvas->dtype == FL_FLOAT32)
        return FL_OK;
    if (!canvas->only_measures && (canvas->resized || !fl_image_is_array(&canvas->source)))
        FL_TRY(fl_canvas_rasterise(canvas, &(fl_raster){0}, error));
    canvas->dtype = FL_FLOAT32;
    return FL_OK;
}

/* The pass over RGBA pixels changes the channels of what it decodes, before it resizes. The other
 * passes cannot change them, and an array may later take the wide pass. */
fl_status fl_canvas_convert(fl_canvas *canvas, int channels, fl_error *error) {
    if (channels == canvas->format.channels)
        return FL_OK;
    bool has_pixels = !canvas->only_measures;
    if (has_pixels &&
        (canvas->resized || channels > canvas->format.channels || !canvas->source.codec->decode))
        FL_TRY(fl_canvas_rasterise(canvas, &(fl_raster){0}, error));
    canvas->format.channels = channels;
    return has_pixels && fl_image_is_array(&canvas->source)
               ? fl_canvas_rasterise(canvas, &(fl_raster){0}, error)
               : FL_OK;
}

static void scale_axis(fl_axis *axis, int64_t length) {
    *axis = (fl_axis){axis->window, length, {0, length, false}};
}

fl_status fl_canvas_resize(fl_canvas *canvas, int64_t width, int64_t height, fl_filter filter,
                           fl_error *error) {
    if (width == fl_canvas_length(canvas, FL_ACROSS) && height == fl_canvas_length(canvas, FL_DOWN))
        return FL_OK;
    /* Each side is checked alone, because a later crop may keep only a small part of a very large
     * result. */
    FL_TRY(fl_image_check_size("would be", width, 1, error));
    FL_TRY(fl_image_check_size("would be", 1, height, error));
    fl_canvas_record(canvas, (fl_move){.kind = FL_MOVE_RESIZE, .after = {width, height}});
    FL_TRY(fl_canvas_finish_cast(canvas, error));
    if (canvas->resized && !canvas->only_measures)
        FL_TRY(fl_canvas_rasterise(canvas, &(fl_raster){0}, error));
    scale_axis(&canvas->axes[stored_axis(canvas, FL_ACROSS)], width);
    scale_axis(&canvas->axes[stored_axis(canvas, FL_DOWN)], height);
    canvas->resized = true;
    canvas->filter = filter;
    return FL_OK;
}

fl_status fl_canvas_erase(fl_canvas *canvas, const fl_erasure *erasure, fl_error *error) {
    if (canvas->only_measures)
        return FL_OK;
    fl_dtype dtype = canvas->format.dtype;
    if (canvas->format.is_normalised || dtype == FL_FLOAT16 || dtype == FL_BFLOAT16) {
        fl_vector_add(&canvas->erasures, erasure, sizeof *erasure);
        return fl_vector_check(&canvas->erasures, error);
    }
    fl_raster raster;
    FL_TRY(fl_canvas_finish_cast(canvas, error));
    FL_TRY(fl_canvas_rasterise(canvas, &raster, error));
    fl_erase(&(fl_erased){.data = raster.data,
                          .dtype = dtype,
                          .channels = raster.channels,
                          .width = raster.width,
                          .height = raster.height},
             erasure);
    return FL_OK;
}

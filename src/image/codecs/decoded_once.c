#include "image/codecs/decoded_once.h"

#include <string.h>

#include "base/numbers.h"

enum { MOST_PIXELS = 1 << 22 };

static fl_shared_image *shared_of(const fl_image *view) { return (fl_shared_image *)view->data; }

static fl_decode_request ask_for_all(const fl_image *image, const fl_decode_request *request) {
    fl_decode_request all = *request;
    all.region = all.chroma = (fl_region){0, 0, fl_divide_up(image->width, request->shrink),
                                          fl_divide_up(image->height, request->shrink)};
    return all;
}

static int64_t area(fl_region region) { return region.width * region.height; }

static void copy_rows(uint8_t *out, size_t out_stride, const uint8_t *in, size_t in_stride,
                      int64_t size, int64_t rows) {
    for (size_t y = 0; (int64_t)y < rows; y++)
        memcpy(out + y * out_stride, in + y * in_stride, (size_t)size);
}

/* One of the interleaved forms in which an image can be decoded. */
typedef struct form {
    fl_decoder *decode;
    int64_t pixel_size;
    fl_pixels *whole; /* Where the whole image is kept in this form. */
} form;

/* The region is copied, because the renderer may change the pixels in place. */
static fl_status take_region(const fl_image *image, form form, const fl_decode_request *request,
                             fl_pixels *out, fl_error *error) {
    fl_decode_request all = ask_for_all(image, request);
    if (area(all.region) * fl_divide_up(form.pixel_size, FL_PIXEL_BYTES) > MOST_PIXELS)
        return form.decode(image, request, out, error);
    fl_pixels *whole = form.whole;
    fl_status status = whole->buffer ? FL_OK : form.decode(image, &all, whole, error);
    if (status != FL_OK) {
        /* A later view must not take a half-written buffer for the image. */
        fl_buffer_release(whole->buffer);
        *whole = (fl_pixels){0};
        return status;
    }
    out->warning = whole->warning;
    fl_region region = request->region;
    FL_TRY(fl_samples_create(out, region, region, form.pixel_size, request->budget, error));
    copy_rows(out->data, out->stride,
              whole->data + (size_t)region.y * whole->stride + region.x * form.pixel_size,
              whole->stride, region.width * form.pixel_size, region.height);
    return FL_OK;
}

static fl_status take_pixels(const fl_image *view, const fl_decode_request *request, fl_pixels *out,
                             fl_error *error) {
    fl_shared_image *shared = shared_of(view);
    form rgba = {shared->image.codec->decode, FL_PIXEL_BYTES,
                 &shared->pixels[__builtin_ctz((unsigned)request->shrink)]};
    return take_region(&shared->image, rgba, request, out, error);
}

static fl_status take_samples(const fl_image *view, const fl_decode_request *request,
                              fl_pixels *out, fl_error *error) {
    fl_shared_image *shared = shared_of(view);
    form stored = {fl_image_decode_samples, fl_pixel_size(view->stored), &shared->samples};
    return take_region(&shared->image, stored, request, out, error);
}

/* A sink that collects all the strips of an image. The codecs of encoded images give planes that
 * are all the same size. */
typedef struct keeper {
    fl_strip_sink sink;
    fl_region whole;
    int planes;
    uint8_t *data;
} keeper;

static uint8_t *row_of(const keeper *self, int plane, int64_t y) {
    return self->data + (plane * self->whole.height + y) * self->whole.width;
}

static void keep_strip(fl_strip_sink *sink, const fl_strip *strip) {
    const keeper *self = (const keeper *)sink;
    fl_rows rows = strip->rows[0];
    for (int plane = 0; plane < self->planes; plane++)
        copy_rows(row_of(self, plane, rows.top), (size_t)self->whole.width, strip->data[plane],
                  strip->strides[plane], self->whole.width, rows.end - rows.top);
    sink->needed[0] = sink->needed[1] = rows.end;
}

static fl_status take_planes(const fl_image *view, const fl_decode_request *request,
                             fl_strip_sink *sink, fl_error *error) {
    const fl_image *image = &shared_of(view)->image;
    fl_decode_request all = ask_for_all(image, request);
    if (area(all.region) > MOST_PIXELS)
        return image->codec->decode_planes(image, request, sink, error);
    fl_buffer **whole = &shared_of(view)->planes[__builtin_ctz((unsigned)request->shrink)];
    keeper kept = {.sink = {.take = keep_strip, .tallest = {1, 1}},
                   .whole = all.region,
                   .planes = image->planar.count};
    bool is_new = !*whole;
    if (is_new)
        FL_TRY(fl_buffer_create(request->budget, kept.planes * area(all.region), whole, error));
    kept.data = (*whole)->data;
    fl_status status = is_new ? image->codec->decode_planes(image, &all, &kept.sink, error) : FL_OK;
    if (status != FL_OK) {
        fl_buffer_release(*whole);
        *whole = NULL;
        return status;
    }
    fl_strip strip = {.rows = {{0, request->region.height}, {0, request->region.height}}};
    for (int plane = 0; plane < kept.planes; plane++) {
        strip.data[plane] = row_of(&kept, plane, request->region.y) + request->region.x;
        strip.strides[plane] = (size_t)kept.whole.width;
    }
    sink->take(sink, &strip);
    return FL_OK;
}

fl_image fl_shared_image_view(fl_shared_image *shared) {
    static const fl_codec codec = {
        .decode = take_pixels, .decode_planes = take_planes, .decode_samples = take_samples};
    fl_image view = shared->image;
    view.codec = &codec;
    view.data = (const uint8_t *)shared;
    return view;
}

void fl_shared_image_clear(fl_shared_image *shared) {
    for (int i = 0; shared->owner && i < FL_SHRINKS; i++) {
        fl_buffer_release(shared->pixels[i].buffer);
        fl_buffer_release(shared->planes[i]);
    }
    fl_buffer_release(shared->samples.buffer);
    *shared = (fl_shared_image){0};
}

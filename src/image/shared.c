#include "image/shared.h"

#include <string.h>

#include "base/numbers.h"

enum { MOST_PIXELS = 1 << 22 };

static fl_shared_image *shared_of(const fl_image *view) { return (fl_shared_image *)view->data; }

static fl_decode_request ask_for_all(const fl_image *image, const fl_decode_request *request) {
    fl_decode_request all = *request;
    all.region = all.chroma = (fl_region){0, 0, fl_divide_up(image->width, request->shrink),
                                          fl_divide_up(image->height, request->shrink)};
    if (!fl_chroma_shrinks_less(&image->planar, request->shrink)) {
        all.chroma.width = fl_divide_up(all.chroma.width, 1 << image->planar.shifts[0]);
        all.chroma.height = fl_divide_up(all.chroma.height, 1 << image->planar.shifts[1]);
    }
    return all;
}

static int64_t area(fl_region region) { return region.width * region.height; }

static void copy_rows(uint8_t *out, size_t out_stride, const uint8_t *in, size_t in_stride,
                      int64_t size, int64_t rows) {
    for (size_t y = 0; (int64_t)y < rows; y++)
        memcpy(out + y * out_stride, in + y * in_stride, (size_t)size);
}

/* The region is a copy, since the pass may change it. */
static fl_status take_pixels(const fl_image *view, const fl_decode_request *request, fl_pixels *out,
                             fl_error *error) {
    const fl_image *image = &shared_of(view)->image;
    fl_decode_request all = ask_for_all(image, request);
    if (area(all.region) > MOST_PIXELS)
        return image->codec->decode(image, request, out, error);
    fl_pixels *whole = &shared_of(view)->pixels[__builtin_ctz((unsigned)request->shrink)];
    if (!whole->buffer)
        FL_TRY(image->codec->decode(image, &all, whole, error));
    fl_region region = request->region;
    FL_TRY(fl_pixels_create(out, region, region, request->budget, error));
    copy_rows(out->data, out->stride,
              whole->data + (size_t)region.y * whole->stride + region.x * FL_PIXEL_BYTES,
              whole->stride, region.width * FL_PIXEL_BYTES, region.height);
    return FL_OK;
}

typedef struct keeper {
    fl_strip_sink sink;
    fl_region regions[2];
    int planes;
    uint8_t *data;
} keeper;

static uint8_t *plane_of(const keeper *self, int plane) {
    return self->data + (plane > 0) * area(self->regions[0]) + (plane > 1) * area(self->regions[1]);
}

static void keep_strip(fl_strip_sink *sink, const fl_strip *strip) {
    const keeper *self = (const keeper *)sink;
    for (int plane = 0; plane < self->planes; plane++) {
        fl_region region = self->regions[plane > 0];
        fl_rows rows = strip->rows[plane > 0];
        copy_rows(plane_of(self, plane) + rows.top * region.width, (size_t)region.width,
                  strip->data[plane], strip->strides[plane], region.width,
                  fl_min(rows.end, region.height) - rows.top);
        sink->needed[plane > 0] = rows.end;
    }
}

static fl_status take_planes(const fl_image *view, const fl_decode_request *request,
                             fl_strip_sink *sink, fl_error *error) {
    const fl_image *image = &shared_of(view)->image;
    fl_decode_request all = ask_for_all(image, request);
    if (area(all.region) > MOST_PIXELS)
        return image->codec->decode_planes(image, request, sink, error);
    fl_buffer **whole = &shared_of(view)->planes[__builtin_ctz((unsigned)request->shrink)];
    keeper kept = {{keep_strip, {1, 1}}, {all.region, all.chroma}, image->planar.count};
    bool is_new = !*whole;
    if (is_new)
        FL_TRY(fl_buffer_create(request->budget, area(all.region) + 2 * area(all.chroma), whole,
                                error));
    kept.data = (*whole)->data;
    fl_status status = is_new ? image->codec->decode_planes(image, &all, &kept.sink, error) : FL_OK;
    if (status != FL_OK) {
        fl_buffer_release(*whole);
        *whole = NULL;
        return status;
    }
    fl_strip strip = {.rows = {{0, request->region.height}, {0, request->chroma.height}}};
    for (int plane = 0; plane < kept.planes; plane++) {
        fl_region region = plane > 0 ? request->chroma : request->region;
        int64_t stride = kept.regions[plane > 0].width;
        strip.data[plane] = plane_of(&kept, plane) + region.y * stride + region.x;
        strip.strides[plane] = (size_t)stride;
    }
    sink->take(sink, &strip);
    return FL_OK;
}

fl_image fl_shared_image_view(fl_shared_image *shared) {
    static const fl_codec codec = {.decode = take_pixels, .decode_planes = take_planes};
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
    *shared = (fl_shared_image){0};
}

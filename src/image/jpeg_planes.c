#include "image/jpeg_planes.h"

#include "base/numbers.h"

typedef struct plane {
    fl_quantiser quantiser;
    int shrink;
    size_t across, down, first_block; /* its blocks in a unit */
    int64_t unit_width, unit_height;
    uint8_t *data;
    size_t stride;
} plane;

typedef struct painting {
    plane planes[FL_MOST_COMPONENTS];
    int count;
    const fl_jpeg_kernels *kernels;
    size_t unit_size;
    fl_region units; /* that the strip holds */
} painting;

/* At an eighth of the size, a block is its mean. */
static void take_means(uint8_t *out, const fl_block_row *blocks, const fl_quantiser *quantiser) {
    for (size_t i = 0; i < blocks->count; i++) {
        int64_t dc = *fl_block_at(blocks, i);
        out[i] = (uint8_t)fl_clamp(((dc * quantiser->steps[0] + 64) >> 7) + 128, 0, UINT8_MAX);
    }
}

static void paint_units(void *context, int64_t x, int64_t y, int64_t count, const int16_t *blocks) {
    const painting *self = context;
    for (const plane *plane = self->planes; plane < self->planes + self->count; plane++) {
        uint8_t *out = plane->data + (x - self->units.x) * plane->unit_width +
                       (size_t)((y - self->units.y) * plane->unit_height) * plane->stride;
        fl_block_row row = {blocks + plane->first_block * FL_BLOCK_SIZE,
                            (size_t)count * plane->across,
                            plane->across == 2 ? FL_BLOCK_SIZE : self->unit_size,
                            plane->across == 2 ? self->unit_size : 2 * self->unit_size};
        for (size_t i = 0; i < plane->down; i++, row.first += plane->across * FL_BLOCK_SIZE) {
            if (plane->shrink == 8)
                take_means(out, &row, &plane->quantiser);
            else
                self->kernels->transform_blocks(out, plane->stride, &row, &plane->quantiser,
                                                plane->shrink);
            out += 8 / (size_t)plane->shrink * plane->stride;
        }
    }
}

static void describe_plane(plane *plane, int index, const fl_planar *planar, const uint16_t *steps,
                           int shrink) {
    size_t across = (size_t)1 << planar->shifts[0], down = (size_t)1 << planar->shifts[1];
    plane->across = index == 0 ? across : 1;
    plane->down = index == 0 ? down : 1;
    plane->first_block = index == 0 ? 0 : across * down + (size_t)index - 1;
    plane->shrink = index > 0 && fl_chroma_shrinks_less(planar, shrink) ? shrink / 2 : shrink;
    plane->unit_width = (int64_t)plane->across * 8 / plane->shrink;
    plane->unit_height = (int64_t)plane->down * 8 / plane->shrink;
    for (int i = 0; i < FL_BLOCK_SIZE; i++)
        plane->quantiser.steps[i % 8 * 8 + i / 8] =
            (int16_t)fl_min(16 * (int64_t)steps[i], INT16_MAX);
}

static fl_region region_of(const fl_decode_request *request, int index) {
    return index == 0 ? request->region : request->chroma;
}

static fl_region find_units(const painting *self, const fl_decode_request *request) {
    int64_t left = INT64_MAX, top = INT64_MAX, right = 0, bottom = 0;
    for (int i = 0; i < self->count; i++) {
        const plane *plane = &self->planes[i];
        fl_region region = region_of(request, i);
        left = fl_min(left, region.x / plane->unit_width);
        top = fl_min(top, region.y / plane->unit_height);
        right = fl_max(right, fl_divide_up(region.x + region.width, plane->unit_width));
        bottom = fl_max(bottom, fl_divide_up(region.y + region.height, plane->unit_height));
    }
    return (fl_region){left, top, right - left, bottom - top};
}

/* The rows of units in a strip: those that it may have to keep, and at least as many again. */
static int64_t strip_height(const painting *self, const fl_strip_sink *sink) {
    enum { STRIP_BYTES = 96 * 1024 };
    int64_t kept = 0, row_bytes = 0;
    for (const plane *plane = self->planes; plane < self->planes + self->count; plane++) {
        kept = fl_max(kept, sink->tallest[plane > self->planes] / plane->unit_height + 2);
        row_bytes += (int64_t)plane->stride * plane->unit_height;
    }
    return fl_max(3 * kept, STRIP_BYTES / fl_max(row_bytes, 1));
}

static fl_status create_strip(painting *self, const fl_strip_sink *sink, fl_budget *budget,
                              fl_buffer **out, fl_error *error) {
    for (plane *plane = self->planes; plane < self->planes + self->count; plane++)
        plane->stride = (size_t)fl_round_up(self->units.width * plane->unit_width, FL_ALIGNMENT);
    self->units.height = fl_min(self->units.height, strip_height(self, sink));
    int64_t starts[FL_MOST_COMPONENTS + 1] = {0};
    for (int i = 0; i < self->count; i++)
        starts[i + 1] = starts[i] + (int64_t)self->planes[i].stride * self->units.height *
                                        self->planes[i].unit_height;
    FL_TRY(fl_buffer_create(budget, starts[self->count], out, error));
    for (int i = 0; i < self->count; i++)
        self->planes[i].data = (*out)->data + starts[i];
    return FL_OK;
}

/* Returns the first row of units that the sink still needs. */
static int64_t hand_over(const painting *self, const fl_decode_request *request, int64_t end,
                         fl_strip_sink *sink) {
    fl_strip strip = {0};
    for (int i = 0; i < self->count; i++) {
        const plane *plane = &self->planes[i];
        fl_region region = region_of(request, i);
        strip.data[i] = plane->data + (region.x - self->units.x * plane->unit_width);
        strip.strides[i] = plane->stride;
        strip.rows[i > 0] = (fl_rows){self->units.y * plane->unit_height - region.y,
                                      end * plane->unit_height - region.y};
    }
    strip.rows[1] = strip.rows[self->count > 1];
    sink->take(sink, &strip);
    for (int i = 0; i < self->count; i++)
        end = fl_min(end,
                     (region_of(request, i).y + sink->needed[i > 0]) / self->planes[i].unit_height);
    return end;
}

static void paint_strips(painting *self, const fl_jpeg_scan *scan, const fl_decode_request *request,
                         int64_t bottom, fl_strip_sink *sink) {
    fl_region *held = &self->units;
    for (int64_t y = held->y, end; y < bottom; y = end) {
        end = fl_min(held->y + held->height, bottom);
        fl_jpeg_scan_decode(scan, (fl_region){held->x, y, held->width, end - y}, paint_units, self);
        int64_t kept = hand_over(self, request, end, sink);
        for (plane *plane = self->planes; end < bottom && plane < self->planes + self->count;
             plane++) {
            size_t row_bytes = plane->stride * (size_t)plane->unit_height;
            memmove(plane->data, plane->data + (size_t)(kept - held->y) * row_bytes,
                    (size_t)(end - kept) * row_bytes);
        }
        held->y = kept;
    }
}

fl_status fl_jpeg_decode_planes(const fl_scan_layout *layout, const fl_planar *planar,
                                const uint16_t *const steps[], const fl_decode_request *request,
                                fl_strip_sink *sink, fl_error *error) {
    painting self = {.count = planar->count,
                     .kernels = fl_best_jpeg_kernels(),
                     .unit_size = (size_t)layout->blocks_in_unit * FL_BLOCK_SIZE};
    for (int i = 0; i < self.count; i++)
        describe_plane(&self.planes[i], i, planar, steps[i], request->shrink);
    self.units = find_units(&self, request);
    int64_t bottom = self.units.y + self.units.height;
    fl_jpeg_scan scan;
    fl_buffer *strip = NULL;
    fl_status status = fl_jpeg_scan_open(&scan, layout, request, error);
    if (status == FL_OK)
        status = create_strip(&self, sink, request->budget, &strip, error);
    if (status == FL_OK)
        paint_strips(&self, &scan, request, bottom, sink);
    fl_buffer_release(strip);
    fl_jpeg_scan_close(&scan);
    return status;
}

#include "image/jpeg/planes.h"

#include "base/numbers.h"

enum { WIDEST_VECTOR = 32 };

typedef struct plane {
    fl_quantiser quantiser;
    int shrink;
    /* This component's blocks in an MCU: how many there are each way, and the index of the
     * first. */
    size_t across, down, first_block;
    int64_t unit_width, unit_height;
    uint8_t *data;
    size_t stride;
} plane;

typedef struct painting {
    plane planes[FL_MOST_COMPONENTS];
    int count;
    const fl_jpeg_kernels *kernels;
    size_t unit_size;
    fl_region units; /* The MCUs that the strip holds. */

    fl_region region;
    int64_t sizes[2]; /* The width and height of the shrunk image. */
    int shifts[2];    /* The chroma subsampling that remains after shrinking. */
    /* Luma is decoded into the red plane and converted in place. Cb and Cr are decoded into the
     * green and blue planes, unless they are subsampled and need planes of their own. */
    uint8_t *red, *upsampled;
    size_t plane_size;
    int64_t converted; /* The first row that has not been converted to RGB. */
} painting;

/* At an eighth of the size, a block becomes one pixel, which is given by its DC coefficient. */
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

static void describe_plane(plane *plane, int index, const fl_jpeg_frame *frame, int shrink) {
    size_t across = (size_t)1 << frame->shifts[0], down = (size_t)1 << frame->shifts[1];
    plane->across = index == 0 ? across : 1;
    plane->down = index == 0 ? down : 1;
    plane->first_block = index == 0 ? 0 : across * down + (size_t)index - 1;
    plane->shrink = shrink;
    plane->unit_width = (int64_t)plane->across * 8 / shrink;
    plane->unit_height = (int64_t)plane->down * 8 / shrink;
    for (int i = 0; i < FL_BLOCK_SIZE; i++)
        plane->quantiser.steps[i % 8 * 8 + i / 8] =
            (int16_t)fl_min(16 * (int64_t)frame->steps[index][i], INT16_MAX);
}

static void describe(painting *self, const fl_jpeg_frame *frame, const fl_decode_request *request) {
    /* 4:2:0 chroma is shrunk half as much as luma, so that it needs no upsampling. */
    int less = request->shrink > 1 && frame->shifts[0] > 0 && frame->shifts[1] > 0;
    describe_plane(&self->planes[0], 0, frame, request->shrink);
    for (int i = 1; i < self->count; i++)
        describe_plane(&self->planes[i], i, frame, request->shrink >> less);
    fl_region region = self->region = request->region;
    int64_t starts[] = {region.x, region.y},
            ends[] = {region.x + region.width, region.y + region.height};
    for (int i = 0; i < 2; i++) {
        int64_t unit = i == 0 ? self->planes[0].unit_width : self->planes[0].unit_height;
        self->sizes[i] = fl_divide_up(i == 0 ? frame->width : frame->height, request->shrink);
        /* Upsampling also reads the neighbouring sample. */
        int margin = self->shifts[i] = frame->shifts[i] - less;
        starts[i] = fl_max(starts[i] - margin, 0) / unit;
        ends[i] = fl_divide_up(fl_min(ends[i] + margin, self->sizes[i]), unit);
    }
    self->units = (fl_region){starts[0], starts[1], ends[0] - starts[0], ends[1] - starts[1]};
    self->converted = region.y;
}

static bool is_subsampled(const painting *self) { return self->shifts[0] + self->shifts[1] > 0; }

/* Allocates the strip. It holds the MCU rows that the sink may need kept, and at least twice as
 * many new rows. Each row is padded so that it can be converted in whole vectors. */
static fl_status create_strip(painting *self, const fl_strip_sink *sink, fl_budget *budget,
                              fl_buffer **out, fl_error *error) {
    enum { PLANE_BYTES = 32 * 1024 };
    const plane *luma = self->planes;
    int64_t stride =
        fl_round_up(self->units.width * luma->unit_width + WIDEST_VECTOR, FL_ALIGNMENT);
    int64_t kept = (sink->tallest[0] + 1) / luma->unit_height + 2, row = stride * luma->unit_height;
    self->units.height = fl_min(self->units.height, fl_max(3 * kept, PLANE_BYTES / fl_max(row, 1)));
    int64_t size = row * self->units.height, planes = self->count + (is_subsampled(self) ? 2 : 0);
    FL_TRY(fl_buffer_create(budget, planes * size + 2 * stride + FL_ALIGNMENT, out, error));
    self->plane_size = (size_t)size;
    self->red = (*out)->data;
    self->upsampled = self->red + planes * size + FL_ALIGNMENT;
    for (int i = 0; i < self->count; i++) {
        self->planes[i].stride = (size_t)stride;
        self->planes[i].data = self->red + (i + (i > 0 && is_subsampled(self) ? 2 : 0)) * size;
    }
    return FL_OK;
}

/* Returns the address in the strip of the sample at (x, y) of the plane. */
static uint8_t *sample_at(const painting *self, const plane *plane, int64_t x, int64_t y) {
    return plane->data + (size_t)(y - self->units.y * plane->unit_height) * plane->stride +
           (x - self->units.x * plane->unit_width);
}

/* Upsamples a row of chroma as libjpeg's "fancy" upsampling does. A pixel is three quarters its own
 * sample and one quarter the next nearest sample. The samples at the edges repeat. `x` and `count`
 * are even. */
static void upsample(const painting *self, const plane *plane, int64_t x, int64_t y, size_t count,
                     uint8_t *out) {
    int64_t other = fl_clamp(y + (y % 2 ? 1 : -1) * self->shifts[1], 0, self->sizes[1] - 1);
    uint8_t *rows[2] = {sample_at(self, plane, x >> self->shifts[0], y >> self->shifts[1]),
                        sample_at(self, plane, x >> self->shifts[0], other >> self->shifts[1])};
    if (self->shifts[0] == 0) {
        for (size_t i = 0; i < count; i++)
            out[i] = (uint8_t)((3 * rows[0][i] + rows[1][i] + 1 + y % 2) / 4);
        return;
    }
    int64_t last = (self->sizes[0] - 1) / 2 - x / 2;
    for (int i = 0; i < 2; i++) {
        if (x == 0)
            rows[i][-1] = rows[i][0];
        if (last < (int64_t)count / 2)
            rows[i][last + 1] = rows[i][last];
    }
    self->kernels->upsample(out, rows[0], rows[1], count / 2);
}

static void convert_rows(painting *self, int64_t end) {
    fl_colour_matrix matrix = fl_colour_matrix_for(0.299, 0.114, true);
    int64_t x = self->region.x - self->region.x % (1 << self->shifts[0]);
    size_t count = (size_t)fl_round_up(self->region.x + self->region.width - x, WIDEST_VECTOR);
    for (int64_t y = self->converted; y < end && self->count > 1; y++) {
        uint8_t *red = sample_at(self, self->planes, x, y);
        const uint8_t *rows[] = {red, red + self->plane_size, red + 2 * self->plane_size};
        for (size_t i = 1; i < 3 && is_subsampled(self); i++) {
            uint8_t *out = self->upsampled + (i - 1) * self->planes[0].stride;
            upsample(self, &self->planes[i], x, y, count, out);
            rows[i] = out;
        }
        fl_best_kernels()->convert_colour(red, self->plane_size, rows, &matrix, count);
    }
    self->converted = fl_max(self->converted, end);
}

static void hand_over(const painting *self, fl_strip_sink *sink) {
    int64_t top = fl_max(self->units.y * self->planes[0].unit_height, self->region.y);
    fl_strip strip;
    for (size_t i = 0; i < 3; i++) {
        strip.data[i] = sample_at(self, self->planes, self->region.x, top) +
                        (self->count > 1 ? i * self->plane_size : 0);
        strip.strides[i] = self->planes[0].stride;
        strip.rows[i > 0] = (fl_rows){top - self->region.y, self->converted - self->region.y};
    }
    sink->take(sink, &strip);
}

/* Moves the MCU rows [first, end) to the top of the strip. */
static void keep_rows(painting *self, int64_t first, int64_t end) {
    for (int i = 0; i < self->count + 2 * is_subsampled(self); i++) {
        const plane *plane = &self->planes[i < 3 ? 0 : i - 2];
        size_t row = plane->stride * (size_t)plane->unit_height;
        uint8_t *data = self->red + (size_t)i * self->plane_size;
        memmove(data, data + (size_t)(first - self->units.y) * row, (size_t)(end - first) * row);
    }
    self->units.y = first;
}

static void paint_strips(painting *self, const fl_jpeg_coefficients *coefficients, int64_t bottom,
                         fl_strip_sink *sink) {
    const fl_region *held = &self->units;
    int64_t unit = self->planes[0].unit_height, last_row = self->region.y + self->region.height;
    for (int64_t y = held->y, end; y < bottom; y = end) {
        end = fl_min(held->y + held->height, bottom);
        fl_jpeg_coefficients_decode(coefficients, (fl_region){held->x, y, held->width, end - y},
                                    paint_units, self);
        convert_rows(self,
                     end == bottom ? last_row : fl_min(end * unit - self->shifts[1], last_row));
        hand_over(self, sink);
        if (end < bottom)
            keep_rows(self, fl_min((self->region.y + sink->needed[0]) / unit, end - 1), end);
    }
}

fl_status fl_jpeg_decode_planes(const fl_scan_layout *layout, const fl_jpeg_frame *frame,
                                const fl_decode_request *request, fl_strip_sink *sink,
                                fl_error *error) {
    painting self = {.count = frame->components,
                     .kernels = fl_best_jpeg_kernels(),
                     .unit_size = (size_t)layout->blocks_in_unit * FL_BLOCK_SIZE};
    describe(&self, frame, request);
    int64_t bottom = self.units.y + self.units.height;
    fl_jpeg_coefficients coefficients;
    fl_buffer *strip = NULL;
    fl_status status = fl_jpeg_coefficients_open(&coefficients, layout, request, error);
    if (status == FL_OK)
        status = create_strip(&self, sink, request->budget, &strip, error);
    if (status == FL_OK)
        paint_strips(&self, &coefficients, bottom, sink);
    fl_buffer_release(strip);
    fl_jpeg_coefficients_close(&coefficients);
    return status;
}

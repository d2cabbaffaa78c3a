/* Decodes the strips or tiles under a region, and interleaves their samples.
 *
 * A strile is always decoded to its end, because that is where a checksum would be. */
#include "base/numbers.h"
#include "image/tiff/page.h"
#include "kernels/samples/strided.h"

/* A decoded strile. */
typedef struct strile {
    fl_region region;   /* Its place in the page. A tile may stick out of the page. */
    const uint8_t *top; /* Its first row. */
    int64_t stride;     /* This is negative if the rows are stored from the bottom up. */
} strile;

typedef struct reading {
    fl_tiff_file *file;
    const fl_tiff_page *page;
    fl_region wanted;
    fl_tiff_target target;
    int planes;   /* The striles that cover each pixel. */
    int channels; /* The page's channels that each of those striles holds. */
    int step;     /* The samples from one pixel of a strile to the next. */
    int64_t sample_size, row_size;
    uint8_t *scratch; /* It has room for one strile. */
} reading;

/* ---- Copying samples */

/* Reads an integer whose bits do not fill a dtype. Such samples are packed from the high bit of
 * each byte down, except that libtiff puts 24-bit samples in the machine's byte order. */
static uint64_t unpack(const uint8_t *row, int64_t index, int bits) {
    const uint8_t *at = row + index * bits / 8;
    if (bits == 24)
        return fl_load_le16(at) | (uint32_t)at[2] << 16;
    int spare = -(int)(index * bits % 8) - bits;
    uint64_t value = 0;
    for (; spare < 0; spare += 8)
        value = value << 8 | *at++;
    return value >> spare & ((UINT64_C(1) << bits) - 1);
}

static void unpack_pixels(const reading *self, const uint8_t *row, int64_t x, int64_t count,
                          uint8_t *out) {
    fl_dtype dtype = self->page->format.dtype;
    int bits = self->page->bits;
    bool is_signed = dtype == FL_INT8 || dtype == FL_INT16 || dtype == FL_INT32;
    uint64_t sign = is_signed ? UINT64_C(1) << (bits - 1) : 0;
    for (int64_t i = x; i < x + count; i++, out += self->target.pixel_size) {
        for (int channel = 0; channel < self->channels; channel++) {
            uint64_t value = (unpack(row, i * self->step + channel, bits) ^ sign) - sign;
            for (int64_t byte = 0; byte < self->sample_size; byte++)
                out[channel * self->sample_size + byte] = (uint8_t)(value >> 8 * byte);
        }
    }
}

static void copy_pixels(const reading *self, const uint8_t *row, int64_t x, int64_t count,
                        uint8_t *out) {
    int64_t step = self->step * self->sample_size;
    fl_copy_strided(out, (size_t)self->target.pixel_size, row + x * step, (size_t)step,
                    (size_t)count, (size_t)(self->channels * self->sample_size));
}

static void copy_overlap(const reading *self, const strile *decoded, int plane) {
    fl_region held = decoded->region, wanted = self->wanted;
    int64_t left = fl_max(held.x, wanted.x);
    int64_t count = fl_min(held.x + held.width, wanted.x + wanted.width) - left;
    int64_t end = fl_min(held.y + held.height, wanted.y + wanted.height);
    uint8_t *column =
        self->target.data + (left - wanted.x) * self->target.pixel_size + plane * self->sample_size;
    for (int64_t y = fl_max(held.y, wanted.y); y < end; y++) {
        const uint8_t *row = decoded->top + (y - held.y) * decoded->stride;
        uint8_t *out = column + (size_t)(y - wanted.y) * self->target.stride;
        if (self->page->bits == 8 * self->sample_size)
            copy_pixels(self, row, left - held.x, count, out);
        else
            unpack_pixels(self, row, left - held.x, count, out);
    }
}

/* ---- Decoding */

static bool decode_samples(const reading *self, int plane, strile *out) {
    const fl_tiff_page *page = self->page;
    int64_t row = plane * fl_divide_up(page->height, page->strile_height) +
                  out->region.y / page->strile_height;
    int64_t number =
        row * fl_divide_up(page->width, page->strile_width) + out->region.x / page->strile_width;
    int64_t size = self->row_size * out->region.height;
    out->top = self->scratch;
    out->stride = self->row_size;
    return (page->is_tiled ? fl_tiff.ReadEncodedTile : fl_tiff.ReadEncodedStrip)(
               self->file->tiff, (uint32_t)number, self->scratch, size) == size;
}

static bool decode_rgba(const reading *self, strile *out) {
    TIFF *tiff = self->file->tiff;
    uint32_t x = (uint32_t)out->region.x, y = (uint32_t)out->region.y;
    uint32_t *pixels = (uint32_t *)self->scratch;
    out->top = self->scratch + (out->region.height - 1) * self->row_size;
    out->stride = -self->row_size;
    return self->page->is_tiled ? fl_tiff.ReadRGBATileExt(tiff, x, y, pixels, true)
                                : fl_tiff.ReadRGBAStripExt(tiff, y, pixels, true);
}

static fl_status read_strile(const reading *self, int plane, int64_t x, int64_t y,
                             fl_error *error) {
    const fl_tiff_page *page = self->page;
    int64_t rows =
        page->is_tiled ? page->strile_height : fl_min(page->strile_height, page->height - y);
    strile decoded = {.region = {x, y, page->strile_width, rows}};
    /* Some of libtiff's decoders leave part of a damaged strile unwritten, and say nothing. */
    memset(self->scratch, 0, (size_t)(self->row_size * rows));
    bool is_decoded =
        page->is_ycbcr ? decode_rgba(self, &decoded) : decode_samples(self, plane, &decoded);
    if (!is_decoded || *self->file->complaint)
        return fl_tiff_explain(self->file, error);
    copy_overlap(self, &decoded, plane);
    return FL_OK;
}

static fl_status read_striles(const reading *self, fl_error *error) {
    int64_t width = self->page->strile_width, height = self->page->strile_height;
    fl_region wanted = self->wanted;
    /* libtiff's RGBA functions would apply part of the orientation, which is the canvas's job. */
    fl_tiff.SetField(self->file->tiff, TIFFTAG_ORIENTATION, ORIENTATION_TOPLEFT);
    fl_tiff_listen(self->file);
    for (int plane = 0; plane < self->planes; plane++)
        for (int64_t y = wanted.y / height * height; y < wanted.y + wanted.height; y += height)
            for (int64_t x = wanted.x / width * width; x < wanted.x + wanted.width; x += width)
                FL_TRY(read_strile(self, plane, x, y, error));
    return FL_OK;
}

fl_status fl_tiff_read_region(fl_tiff_file *file, const fl_tiff_page *page,
                              const fl_decode_request *request, fl_tiff_target target,
                              fl_error *error) {
    reading self = {file, page, request->region, target};
    self.planes = page->is_ycbcr ? 1 : page->planes;
    self.channels = page->format.channels / self.planes;
    self.step = page->is_ycbcr ? FL_PIXEL_BYTES : self.channels;
    self.sample_size = fl_dtype_size(page->format.dtype);
    self.row_size = fl_divide_up(page->strile_width * self.step * page->bits, 8);
    int64_t size = fl_size_product(self.row_size, page->strile_height);
    /* libtiff holds a compressed strile, and for YCbCr a decoded one too. */
    FL_TRY(fl_budget_charge(request->budget, size, error));
    fl_buffer *scratch = NULL;
    fl_status status = fl_buffer_create(request->budget, size, &scratch, error);
    if (status == FL_OK) {
        self.scratch = scratch->data;
        status = read_striles(&self, error);
    }
    fl_buffer_release(scratch);
    fl_budget_refund(request->budget, size);
    return status;
}

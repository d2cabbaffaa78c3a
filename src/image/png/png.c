/* The PNG codec. It decodes an ordinary file (see file.h) with libdeflate and Feedline's kernels.
 * libpng decodes the other kinds, reports every flaw, and takes over if the budget has no room for
 * the inflated file. Both give the same pixels, and ignore gamma as Pillow does. */
#include "image/png/libpng.h"
#include "image/png/rows.h"

/* Writes a region to `out`, whose rows are allocated, in one of the forms that the codec gives. */
typedef void region_writer(const fl_png_file *file, fl_png_rows *rows, fl_region region,
                           const fl_pixels *out);

/* ---- RGBA pixels */

/* The pixel for each value of a palette index or of a grey sample. */
typedef struct colour_table {
    uint8_t pixels[256][FL_PIXEL_BYTES];
} colour_table;

/* An index past the end of the palette is black, as in libpng and Pillow. */
static void fill_table(colour_table *table, const fl_png_file *file) {
    size_t highest = (1U << file->depth) - 1;
    for (size_t value = 0; value <= highest; value++) {
        uint8_t *pixel = table->pixels[value];
        if (value < file->colours.size / 3)
            memcpy(pixel, file->colours.data + 3 * value, 3);
        else
            memset(pixel, file->has_palette ? 0 : (int)(value * (UINT8_MAX / highest)), 3);
        pixel[3] = value < file->alphas.size ? file->alphas.data[value] : UINT8_MAX;
    }
}

static void look_up(uint8_t *restrict out, const uint8_t *in, const colour_table *table,
                    size_t pixels) {
    for (size_t x = 0; x < pixels; x++)
        memcpy(out + x * FL_PIXEL_BYTES, table->pixels[in[x]], FL_PIXEL_BYTES);
}

static void spread_grey_and_alpha(uint8_t *restrict out, const uint8_t *in, size_t pixels) {
    for (size_t x = 0; x < pixels; x++, in += 2, out += FL_PIXEL_BYTES) {
        out[0] = out[1] = out[2] = in[0];
        out[3] = in[1];
    }
}

static void write_pixels(const fl_png_file *file, fl_png_rows *rows, fl_region region,
                         const fl_pixels *out) {
    colour_table table;
    if (file->channels == 1)
        fill_table(&table, file);
    size_t width = (size_t)region.width;
    for (size_t y = 0; y < (size_t)region.height; y++) {
        const uint8_t *samples = fl_png_next_row(rows);
        uint8_t *pixels = out->data + y * out->stride;
        if (file->channels == 1)
            look_up(pixels, samples, &table, width);
        else if (file->channels == 2)
            spread_grey_and_alpha(pixels, samples, width);
        else if (file->channels == 3)
            rows->kernels->add_alpha(pixels, samples, width);
        else
            memcpy(pixels, samples, width * FL_PIXEL_BYTES);
    }
}

/* ---- Samples */

static void swap_bytes(uint8_t *restrict out, const uint8_t *in, size_t count) {
    for (size_t i = 0; i < count; i++)
        ((uint16_t *)out)[i] = (uint16_t)fl_load_be16(in + 2 * i);
}

static void write_samples(const fl_png_file *file, fl_png_rows *rows, fl_region region,
                          const fl_pixels *out) {
    size_t count = (size_t)(region.width * file->channels);
    for (size_t y = 0; y < (size_t)region.height; y++) {
        if (file->depth == 16)
            swap_bytes(out->data + y * out->stride, fl_png_next_row(rows), count);
        else
            memcpy(out->data + y * out->stride, fl_png_next_row(rows), count);
    }
}

/* ---- The codec */

/* Returns false, having allocated nothing, if the image must be left to libpng. */
static bool decode_ordinary(const fl_image *image, const fl_decode_request *request,
                            region_writer *write, int64_t pixel_size, fl_pixels *out) {
    fl_png_file file;
    if (!fl_png_file_read(image, &file))
        return false;
    fl_region region = request->region;
    fl_png_rows rows;
    bool is_ready =
        fl_png_rows_open(&rows, &file, region, request->budget) &&
        fl_samples_create(out, region, region, pixel_size, request->budget, NULL) == FL_OK;
    if (is_ready)
        write(&file, &rows, region, out);
    fl_png_rows_close(&rows);
    return is_ready;
}

/* A 16-bit file is left to libpng. The warning about losing its detail (see codecs/depth.h) needs
 * every pixel, and libpng decodes every row anyway. */
static fl_status decode_pixels(const fl_image *image, const fl_decode_request *request,
                               fl_pixels *out, fl_error *error) {
    if (image->stored.dtype == FL_UINT8 &&
        decode_ordinary(image, request, write_pixels, FL_PIXEL_BYTES, out))
        return FL_OK;
    return fl_libpng_decode(image, request, out, error);
}

static fl_status decode_samples(const fl_image *image, const fl_decode_request *request,
                                fl_pixels *out, fl_error *error) {
    if (decode_ordinary(image, request, write_samples, fl_pixel_size(image->stored), out))
        return FL_OK;
    return fl_libpng_decode_samples(image, request, out, error);
}

const fl_codec fl_png_codec = {
    .inspect = fl_png_inspect, .decode = decode_pixels, .decode_samples = decode_samples};

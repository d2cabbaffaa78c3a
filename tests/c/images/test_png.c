/* Feedline's own PNG decoder beside libpng, on files that libpng writes. */
#include <png.h>

#include "image/png/libpng.h"
#include "image/png/rows.h"
#include "support.h"

enum { LONGEST_SIDE = 90 };

static const struct kind {
    int type, depth;
} ordinary_kinds[] = {
    {PNG_COLOR_TYPE_GRAY, 1},       {PNG_COLOR_TYPE_GRAY, 2},        {PNG_COLOR_TYPE_GRAY, 4},
    {PNG_COLOR_TYPE_GRAY, 8},       {PNG_COLOR_TYPE_GRAY, 16},       {PNG_COLOR_TYPE_PALETTE, 1},
    {PNG_COLOR_TYPE_PALETTE, 2},    {PNG_COLOR_TYPE_PALETTE, 4},     {PNG_COLOR_TYPE_PALETTE, 8},
    {PNG_COLOR_TYPE_GRAY_ALPHA, 8}, {PNG_COLOR_TYPE_GRAY_ALPHA, 16}, {PNG_COLOR_TYPE_RGB, 8},
    {PNG_COLOR_TYPE_RGB_ALPHA, 8},
};

static fl_random random_source;

static int64_t up_to(int64_t most) { return 1 + fl_random_below(&random_source, most); }

static void *fill_randomly(void *memory, size_t size) {
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)memory)[i] = (uint8_t)fl_random_bits(&random_source);
    return memory;
}

static void append(png_structp png, png_bytep bytes, size_t size) {
    fl_vector_add(png_get_io_ptr(png), bytes, size);
}

/* The palette may be too short for the indexes. */
static void add_palette(png_structp png, png_infop info, int depth) {
    png_color colours[256];
    png_byte alphas[256];
    int count = (int)up_to(1 << depth);
    png_set_check_for_invalid_index(png, 0);
    png_set_PLTE(png, info, fill_randomly(colours, sizeof colours), count);
    if (up_to(2) == 1)
        png_set_tRNS(png, info, fill_randomly(alphas, sizeof alphas), (int)up_to(count), NULL);
}

/* The pixels are noise, so libpng chooses among the allowed filters as if at random. */
static void write_png(fl_vector *out, struct kind kind) {
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    png_infop info = png_create_info_struct(png);
    png_set_write_fn(png, out, append, NULL);
    uint32_t width = (uint32_t)up_to(LONGEST_SIDE), height = (uint32_t)up_to(LONGEST_SIDE);
    png_set_IHDR(png, info, width, height, kind.depth, kind.type, PNG_INTERLACE_NONE,
                 PNG_COMPRESSION_TYPE_BASE, PNG_FILTER_TYPE_BASE);
    if (kind.type == PNG_COLOR_TYPE_PALETTE)
        add_palette(png, info, kind.depth);
    png_set_filter(png, PNG_FILTER_TYPE_BASE, (int)up_to(31) * PNG_FILTER_NONE);
    png_set_compression_buffer_size(png, (size_t)64 << up_to(10));
    png_write_info(png, info);
    for (uint32_t y = 0; y < height; y++) {
        uint8_t row[LONGEST_SIDE * FL_PIXEL_BYTES];
        png_write_row(png, fill_randomly(row, png_get_rowbytes(png, info)));
    }
    png_write_end(png, info);
    png_destroy_write_struct(&png, &info);
}

static fl_region random_region(const fl_image *image) {
    fl_region region = {up_to(image->width) - 1, up_to(image->height) - 1};
    region.width = up_to(image->width - region.x);
    region.height = up_to(image->height - region.y);
    return region;
}

static bool needs_no_libpng(const fl_image *image) {
    fl_png_file file;
    if (!fl_png_file_read(image, &file))
        return false;
    fl_png_rows rows;
    bool is_open = fl_png_rows_open(&rows, &file, random_region(image), NULL);
    fl_png_rows_close(&rows);
    return is_open;
}

/* The decoders fail alike, or give the same bytes. */
static void compare(const fl_image *image, fl_decoder *ours, fl_decoder *theirs,
                    int64_t pixel_size) {
    fl_decode_request request = {random_region(image), .shrink = 1};
    fl_pixels got = {0}, expected = {0};
    fl_status status = theirs(image, &request, &expected, &last_error);
    assert_int_equal(ours(image, &request, &got, &last_error), status);
    for (size_t y = 0; status == FL_OK && y < (size_t)request.region.height; y++)
        assert_memory_equal(got.data + y * got.stride, expected.data + y * expected.stride,
                            (size_t)(request.region.width * pixel_size));
    fl_buffer_release(got.buffer);
    fl_buffer_release(expected.buffer);
}

static void compare_both_forms(const fl_image *image) {
    compare(image, fl_png_codec.decode, fl_libpng_decode, FL_PIXEL_BYTES);
    compare(image, fl_png_codec.decode_samples, fl_libpng_decode_samples,
            fl_pixel_size(image->stored));
}

/* Half of the flips fall among the chunks before the pixels. */
static void compare_with_a_flipped_bit(fl_vector *file) {
    int64_t reach = fl_min((int64_t)file->size, up_to(2) == 1 ? 100 : INT64_MAX);
    ((uint8_t *)file->data)[up_to(reach) - 1] ^= (uint8_t)(1 << (up_to(8) - 1));
    fl_image image;
    if (fl_image_open(&image, file->data, file->size, NULL) == FL_OK &&
        image.codec == &fl_png_codec && image.width * image.height < 1 << 20)
        compare_both_forms(&image);
}

static void ordinary_files_match_libpng_whole_and_damaged(void **state) {
    random_source = seeded_random();
    for (size_t round = 0; round < 60 * FL_COUNT(ordinary_kinds); round++) {
        fl_vector file = {0};
        write_png(&file, ordinary_kinds[round % FL_COUNT(ordinary_kinds)]);
        fl_vector_trim(&file);
        fl_image image;
        OK(fl_image_open(&image, file.data, file.size, &last_error));
        assert_true(needs_no_libpng(&image));
        compare_both_forms(&image);
        compare_with_a_flipped_bit(&file);
        fl_vector_free(&file);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ordinary_files_match_libpng_whole_and_damaged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

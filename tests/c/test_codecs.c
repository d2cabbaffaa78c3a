/* What the crop-first path relies on, for generated files and for those in FEEDLINE_TEST_DATA. */
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

#include <jpeglib.h>

#include "image/codecs/codec.h"
#include "image/codecs/orientation.h"
#include "support.h"

static fl_random random_source;
static int files_checked;

static fl_status decode(const fl_image *image, fl_region region, int shrink, fl_pixels *out) {
    *out = (fl_pixels){0};
    return image->codec->decode(image, &(fl_decode_request){region, .shrink = shrink}, out,
                                &last_error);
}

static fl_region random_region(int64_t width, int64_t height) {
    fl_region region = {fl_random_below(&random_source, width),
                        fl_random_below(&random_source, height)};
    int64_t most = fl_random_below(&random_source, 3) == 0 ? 3 : INT64_MAX;
    region.width = 1 + fl_random_below(&random_source, fl_min(width - region.x, most));
    region.height = 1 + fl_random_below(&random_source, height - region.y);
    return region;
}

static void check_regions(const fl_image *image, const char *name, int regions) {
    for (int shrink = 1; shrink <= image->max_shrink; shrink *= 2) {
        int64_t width = fl_divide_up(image->width, shrink),
                height = fl_divide_up(image->height, shrink);
        fl_pixels whole, part;
        OK(decode(image, (fl_region){0, 0, width, height}, shrink, &whole));
        for (int i = 0; i < regions; i++) {
            fl_region region = random_region(width, height);
            OK(decode(image, region, shrink, &part));
            const uint8_t *corner = whole.data + (size_t)region.y * whole.stride + region.x * 4;
            for (size_t y = 0; y < (size_t)region.height; y++)
                if (memcmp(part.data + y * part.stride, corner + y * whole.stride,
                           (size_t)region.width * 4) != 0)
                    fail_msg("%s at 1/%d: row %zu of %dx%d from (%d, %d) differs", name, shrink, y,
                             (int)region.width, (int)region.height, (int)region.x, (int)region.y);
            fl_buffer_release(part.buffer);
        }
        fl_buffer_release(whole.buffer);
    }
}

/* The copy is of the exact size, so that a sanitizer sees any over-read. */
static fl_status open_and_decode(const void *bytes, size_t size) {
    void *copy = malloc(size + (size == 0));
    if (!copy)
        abort();
    fl_image image;
    fl_pixels pixels = {0};
    fl_status status = fl_image_open(&image, memcpy(copy, bytes, size), size, &last_error);
    if (status == FL_OK && image.width * image.height < 1 << 22)
        status = decode(&image, (fl_region){0, 0, 1, fl_min(image.height, 24)}, 1, &pixels);
    fl_buffer_release(pixels.buffer);
    free(copy);
    return status;
}

/* A file that has been cut short is refused, unless all its pixels are still right. */
static void check_cut(const fl_vector *file, size_t length) {
    fl_status status = open_and_decode(file->data, length);
    if (status != FL_OK) {
        assert_int_equal(status, FL_ERROR_DATA);
        return;
    }
    fl_image images[2];
    fl_pixels pixels[2];
    for (int i = 0; i < 2; i++) {
        OK(fl_image_open(&images[i], file->data, i == 0 ? file->size : length, &last_error));
        OK(decode(&images[i], (fl_region){0, 0, images[0].width, images[0].height}, 1, &pixels[i]));
    }
    for (size_t y = 0; y < (size_t)images[0].height; y++)
        assert_memory_equal(pixels[0].data + y * pixels[0].stride,
                            pixels[1].data + y * pixels[1].stride, (size_t)images[0].width * 4);
    fl_buffer_release(pixels[0].buffer);
    fl_buffer_release(pixels[1].buffer);
}

static void check_damage(fl_vector *file, int rounds) {
    uint8_t *bytes = file->data;
    for (int i = 0; i < rounds; i++) {
        /* One cut in four falls near the end mark. */
        int64_t most = fl_min((int64_t)file->size, i % 4 == 3 ? 24 : INT64_MAX);
        check_cut(file, file->size - 1 - (size_t)fl_random_below(&random_source, most));
        size_t at = (size_t)fl_random_below(&random_source, fl_min((int64_t)file->size, 700));
        uint8_t before = bytes[at];
        bytes[at] = (uint8_t)fl_random_bits(&random_source);
        fl_status status = open_and_decode(bytes, file->size);
        OK(status == FL_ERROR_DATA ? FL_OK : status);
        bytes[at] = before;
    }
}

static void check_file(fl_vector *file, const char *name, int effort) {
    fl_image image;
    if (fl_image_open(&image, file->data, file->size, NULL) == FL_OK) {
        check_regions(&image, name, effort);
        check_damage(file, 4 * effort);
        files_checked++;
    }
    fl_vector_free(file);
}

static void generated_jpegs_crop_exactly_and_survive_damage(void **state) {
    static const int samplings[] = {0x11, 0x21, 0x12, 0x22, 0x41, 0x14,
                                    0x42, 0x24, 0x31, 0x13, 0x32};
    random_source = seeded_random();
    for (size_t i = 0; i < 6 * FL_COUNT(samplings); i++) {
        fl_vector file = {0};
        encode_jpeg(&file, 1 + (int)fl_random_below(&random_source, 150),
                    1 + (int)fl_random_below(&random_source, 150), samplings[i / 6], i % 2, i);
        check_file(&file, "a generated JPEG", 25);
    }
    assert_int_equal(files_checked, 6 * FL_COUNT(samplings));
}

static void count_warning(j_common_ptr jpeg, int level) { jpeg->err->num_warnings += level < 0; }

/* Returns how many warnings it gave. */
static long decode_with_libjpeg_alone(const fl_vector *file, uint8_t *pixels) {
    struct jpeg_error_mgr errors;
    struct jpeg_decompress_struct jpeg = {.err = jpeg_std_error(&errors)};
    errors.emit_message = count_warning;
    jpeg_create_decompress(&jpeg);
    jpeg_mem_src(&jpeg, file->data, file->size);
    jpeg_read_header(&jpeg, TRUE);
    jpeg.out_color_space = JCS_EXT_RGBA;
    jpeg_start_decompress(&jpeg);
    for (JSAMPROW row = pixels; jpeg.output_scanline < jpeg.output_height;
         row += 4 * jpeg.output_width)
        jpeg_read_scanlines(&jpeg, &row, 1);
    jpeg_destroy_decompress(&jpeg);
    return errors.num_warnings;
}

/* Flipped bits lead into codes and values that no encoder would write. */
static void the_huffman_stage_agrees_with_libjpegs_on_any_bits(void **state) {
    enum { SIDE = 48, HEADERS = 700, ROUNDS = 3000 };
    static uint8_t expected[SIDE * SIDE * 4];
    random_source = seeded_random();
    int refused = 0;
    for (int round = 0; round < ROUNDS; round++) {
        fl_vector file = {0};
        encode_jpeg(&file, SIDE, SIDE, round % 2 ? 0x22 : 0x11, false, (uint64_t)round);
        uint8_t *bytes = file.data;
        for (int flips = round % 4; flips > 0; flips--) {
            int64_t at =
                HEADERS + fl_random_below(&random_source, (int64_t)file.size - HEADERS - 2);
            uint8_t value = (uint8_t)fl_random_below(&random_source, 255);
            bytes[at] = bytes[at - 1] == 0xff ? 0 : value; /* never a marker */
        }
        fl_image image;
        fl_pixels pixels;
        OK(fl_image_open(&image, bytes, file.size, &last_error));
        fl_status status = decode(&image, (fl_region){0, 0, SIDE, SIDE}, 1, &pixels);
        long warnings = decode_with_libjpeg_alone(&file, expected);
        if (status == FL_OK) {
            assert_int_equal(warnings, 0);
            assert_memory_equal(pixels.data, expected, sizeof expected);
        } else { /* libjpeg's fast path does not report a bad code */
            assert_true(warnings > 0 || strstr(last_error.message, "not in its tables"));
            refused++;
        }
        fl_buffer_release(pixels.buffer);
        fl_vector_free(&file);
    }
    assert_in_range(refused, 1, ROUNDS / 2);
}

static void a_bitmap_crops_exactly_and_survives_damage(void **state) {
    /* 6x3 in two colours, run-length coded: a run, a literal, a jump and the two end codes. */
    static const uint8_t runs[] = {6, 1, 0, 0, 0, 3, 1, 0, 1, 0, 0, 2, 1, 1, 2, 1};
    uint8_t header[62] = {'B',      'M',      [10] = 62, [14] = 40, [18] = 6,  [22] = 3,
                          [26] = 1, [28] = 8, [30] = 1,  [46] = 2,  [58] = 200};
    fl_vector file = {0};
    fl_vector_add(&file, header, sizeof header);
    fl_vector_add(&file, runs, sizeof runs);
    files_checked = 0;
    check_file(&file, "a bitmap", 1000);
    assert_int_equal(files_checked, 1);
}

static int check_path(const char *path, const struct stat *facts, int kind, struct FTW *walk) {
    /* The photographs are many and alike. */
    if (kind == FTW_F &&
        (!strstr(path, "/imagenet/") || fl_random_below(&random_source, 10) == 0)) {
        fl_vector file = {0};
        read_file(path, &file);
        check_file(&file, path, facts->st_size > 100000 ? 1 : 4);
    }
    return 0;
}

static void real_files_crop_exactly_and_survive_damage(void **state) {
    const char *folder = getenv("FEEDLINE_TEST_DATA");
    if (!folder) {
        print_message("FEEDLINE_TEST_DATA is not set\n");
        skip();
        return;
    }
    random_source = seeded_random();
    files_checked = 0;
    assert_int_equal(nftw(folder, check_path, 16, 0), 0);
    assert_true(files_checked > 100);
}

static void broken_exif_means_upright(void **state) {
    uint8_t exif[] = {'M', 'M', 0, 42, 0, 0, 0, 8, 0, 1, 1, 0x12, 0, 3, 0, 0, 0, 1, 0, 6, 0, 0};
    assert_int_equal(fl_find_orientation((fl_bytes){exif, sizeof exif}, (fl_bytes){0}), 6);
    for (size_t size = 0; size < sizeof exif; size++)
        assert_int_equal(fl_find_orientation((fl_bytes){exif, size}, (fl_bytes){0}), 1);
    for (size_t at = 0; at < sizeof exif; at++) {
        uint8_t before = exif[at];
        for (int value = 0; value < 256; value++) {
            exif[at] = (uint8_t)value;
            assert_in_range(fl_find_orientation((fl_bytes){exif, sizeof exif}, (fl_bytes){0}), 1,
                            8);
        }
        exif[at] = before;
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(generated_jpegs_crop_exactly_and_survive_damage),
        cmocka_unit_test(the_huffman_stage_agrees_with_libjpegs_on_any_bits),
        cmocka_unit_test(a_bitmap_crops_exactly_and_survives_damage),
        cmocka_unit_test(real_files_crop_exactly_and_survive_damage),
        cmocka_unit_test(broken_exif_means_upright),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The seekable JPEG path against libjpeg-turbo, and the key-value file that keeps its indexes. */
#include <ftw.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "jpeg_check.h"
#include "kernels/jpeg/jpeg.h"
#include "support.h"

static fl_random random_source;
static fl_kv *kv;
static int verdicts[JPEG_VERDICTS];

static fl_kv *open_kv(int64_t memory) {
    fl_kv *opened = fl_kv_create("test", (fl_cache_key){{7}}, NULL, memory);
    fl_kv_sync(opened);
    return opened;
}

static int set_up(void **state) {
    setenv("FEEDLINE_CACHE_DIR", make_scratch(), true);
    random_source = seeded_random();
    memset(verdicts, 0, sizeof verdicts);
    kv = open_kv(FL_GIB);
    return 0;
}

static int tear_down(void **state) {
    fl_kv_destroy(kv);
    return remove_scratch(state);
}

static jpeg_verdict check(const fl_vector *file) {
    jpeg_verdict verdict = check_jpeg((fl_bytes){file->data, file->size}, kv, &random_source);
    verdicts[verdict]++;
    return verdict;
}

static void check_generated_files(bool is_progressive) {
    for (int round = 0; round < 150; round++) {
        fl_vector file = {0};
        encode_any_jpeg(&file, round % 10 == 0 ? 1200 : 150, is_progressive, &random_source);
        assert_int_equal(check(&file), JPEG_SOUND);
        for (int changes = 0; changes < 3; changes++) {
            size_t at = file.size - 1 - (size_t)fl_random_below(&random_source, (int64_t)file.size);
            ((uint8_t *)file.data)[at] = (uint8_t)fl_random_bits(&random_source);
            check(&file);
        }
        fl_vector_free(&file);
    }
    assert_true(verdicts[JPEG_DAMAGED] > 30 && verdicts[JPEG_SOUND] > 160);
}

static void generated_files_give_libjpegs_coefficients_and_verdicts(void **state) {
    check_generated_files(false);
    assert_true(verdicts[JPEG_SOUND] > 200);
}

static void so_do_generated_progressive_files(void **state) { check_generated_files(true); }

static int check_path(const char *path, const struct stat *facts, int kind, struct FTW *walk) {
    if (kind != FTW_F || !(strcasestr(path, ".jpg") || strcasestr(path, ".jpeg")))
        return 0;
    fl_vector file = {0};
    read_file(path, &file);
    bool is_usual =
        strstr(path, "/imagenet/") ||
        (strstr(path, "/progressive_huffman/") && strstr(path, "x8_") && !strstr(path, "cmyk") &&
         !strstr(path, "dnl") && !strstr(path, "spectral_all"));
    if (check(&file) != JPEG_SOUND && is_usual)
        fail_msg("%s is left to libjpeg", path);
    fl_vector_free(&file);
    return 0;
}

static void real_files_give_libjpegs_coefficients(void **state) {
    const char *folder = getenv("FEEDLINE_TEST_DATA");
    if (!folder) {
        skip();
        return;
    }
    assert_int_equal(nftw(folder, check_path, 16, 0), 0);
    print_message("%d sound, %d damaged, %d left to libjpeg\n", verdicts[JPEG_SOUND],
                  verdicts[JPEG_DAMAGED], verdicts[JPEG_NOT_OURS]);
    assert_true(verdicts[JPEG_SOUND] > 300);
}

static double basis(size_t frequency, size_t place) {
    return cos((double)((2 * place + 1) * frequency) * M_PI / 16) / (frequency ? 2 : sqrt(8));
}

/* `shrink` squared pixels of the exact transform, averaged. */
static double exact_level(const int16_t *block, size_t x, size_t y, size_t shrink) {
    double sum = 0;
    for (size_t i = 0; i < FL_BLOCK_SIZE; i++)
        for (size_t k = 0; k < shrink * shrink; k++)
            sum += block[i] * basis(i / 8, x * shrink + k % shrink) *
                   basis(i % 8, y * shrink + k / shrink);
    return fmin(fmax(sum / (double)(shrink * shrink) + 128, 0), 255);
}

static void the_transform_is_as_good_as_exact(void **state) {
    fl_quantiser quantiser;
    for (int i = 0; i < FL_BLOCK_SIZE; i++)
        quantiser.steps[i] = 16;
    for (int round = 0; round < 150; round++) {
        double sums[FL_BLOCK_SIZE] = {0};
        for (size_t pixel = 0; pixel < FL_BLOCK_SIZE; pixel++) {
            int64_t level = fl_random_below(&random_source, 256) / (round % 2 ? 128 : 1);
            for (size_t i = 0; i < FL_BLOCK_SIZE; i++)
                sums[i] += (double)(level * (round % 2 ? 255 : 1) - 128) * basis(i / 8, pixel % 8) *
                           basis(i % 8, pixel / 8);
        }
        int16_t block[FL_BLOCK_SIZE];
        for (int i = 0; i < FL_BLOCK_SIZE; i++)
            block[i] = (int16_t)lrint(sums[i]);
        uint8_t out[8][8];
        size_t shrink = (size_t)1 << round % 3, side = 8 / shrink;
        fl_best_jpeg_kernels()->transform_blocks(out[0], 8, &(fl_block_row){block, 1}, &quantiser,
                                                 (int)shrink);
        for (size_t y = 0; y < side; y++)
            for (size_t x = 0; x < side; x++)
                assert_true(fabs(out[y][x] - exact_level(block, x, y, shrink)) < 0.7);
    }
}

static fl_cache_key key_of(int64_t number) {
    return fl_cache_key_add((fl_cache_key){0}, &number, sizeof number);
}

static void add_values(fl_kv *to, int64_t first, int64_t end) {
    for (int64_t number = first; number < end; number++)
        fl_kv_add(to, key_of(number), (int64_t[]){number, -number}, 2 * sizeof number);
}

static int count_values(fl_kv *in, int64_t end) {
    int found = 0;
    for (int64_t number = 0, value[2]; number < end; number++) {
        bool is_found = fl_kv_find(in, key_of(number), value, sizeof value);
        assert_true(!is_found || (value[0] == number && value[1] == -number));
        found += is_found;
    }
    return found;
}

static void kvs_share_values_and_write_each_once(void **state) {
    fl_kv *other = open_kv(FL_GIB);
    add_values(kv, 0, 2000);
    add_values(other, 1000, 3000);
    assert_int_equal(count_values(kv, 3000), 2000);
    fl_kv_sync(kv);
    fl_kv_destroy(other);
    fl_kv *later = open_kv(FL_GIB);
    assert_int_equal(count_values(later, 4000), 3000);
    fl_kv_destroy(later);
    struct stat facts;
    assert_int_equal(stat(scratch_path("test/%016x.values", 7), &facts), 0);
    assert_int_equal(facts.st_size, 3000 * 24);
}

static void a_damaged_kv_loses_only_time(void **state) {
    static const char *const endings[] = {"keys", "values"};
    for (int round = 0; round < 20; round++) {
        fl_kv *opened = open_kv(FL_GIB);
        assert_in_range(count_values(opened, 500), 0, 499);
        add_values(opened, 0, 500);
        fl_kv_destroy(opened);
        opened = open_kv(FL_GIB);
        assert_int_equal(count_values(opened, 500), 500);
        fl_kv_destroy(opened);

        const char *path = scratch_path("test/%016x.%s", 7, endings[round % 2]);
        fl_vector bytes = {0};
        read_file(path, &bytes);
        for (size_t i = 0; i < bytes.size; i += 1 + (size_t)fl_random_below(&random_source, 99))
            ((uint8_t *)bytes.data)[i] ^= 0x80;
        write_file(path, bytes.data, bytes.size - (size_t)fl_random_below(&random_source, 99));
        fl_vector_free(&bytes);
    }
}

static void without_a_folder_a_kv_keeps_what_fits_in_memory(void **state) {
    setenv("FEEDLINE_CACHE_DIR", "/dev/null/cache", true);
    fl_budget *budget;
    OK(fl_budget_create(FL_GIB, &fl_system_allocator, &budget, &last_error));
    fl_kv *small = fl_kv_create("test", (fl_cache_key){0}, budget, 100000);
    add_values(small, 0, 5000);
    fl_kv_sync(small);
    assert_in_range(count_values(small, 5000), 500, 1500);
    assert_in_range(fl_budget_peak(budget), 50000, 100000);
    fl_kv_destroy(small);
    assert_int_equal(fl_budget_used(budget), 0);
    fl_budget_release(budget);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(generated_files_give_libjpegs_coefficients_and_verdicts),
        TEST(so_do_generated_progressive_files),
        TEST(real_files_give_libjpegs_coefficients),
        TEST(the_transform_is_as_good_as_exact),
        TEST(kvs_share_values_and_write_each_once),
        TEST(a_damaged_kv_loses_only_time),
        TEST(without_a_folder_a_kv_keeps_what_fits_in_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Parquet and tar through the public API, whole and damaged, and seeking in Snappy against its own
 * library. The Python tests compare the values with pyarrow's. */
#include <glob.h>
#include <snappy-c.h>
#include <stdio.h>
#include <stdlib.h>

#include "formats/parquet/snappy_seek.h"
#include "io/find/braces.h"
#include "io/path.h"
#include "support.h"

/* Noise, runs of one byte, and repeats of what came before. */
static void fill_unevenly(uint8_t *data, size_t size, fl_random *random) {
    int64_t noise = fl_random_below(random, 4);
    for (size_t at = 0; at < size;) {
        size_t end =
            (size_t)fl_min((int64_t)(at + 1) + fl_random_below(random, 3000), (int64_t)size);
        size_t distance = (size_t)fl_random_below(
            random, fl_min((int64_t)at, 1 << fl_random_below(random, 17)) + 1);
        bool is_noise = distance == 0 || fl_random_below(random, 4) <= noise;
        for (; at < end; at++)
            data[at] = is_noise ? (uint8_t)fl_random_bits(random) : data[at - distance];
    }
}

static void any_part_of_a_snappy_stream_can_be_read_alone(void **state) {
    enum { SIZE = 200000, PIECE = 65536 };
    static uint8_t data[SIZE], stream[2 * SIZE], out[SIZE];
    fl_random random = seeded_random();
    for (int round = 0; round < 20; round++) {
        fill_unevenly(data, SIZE, &random);
        size_t stored = sizeof stream;
        assert_int_equal(snappy_compress((char *)data, SIZE, (char *)stream, &stored), SNAPPY_OK);
        fl_snappy_map map = {0};
        OK(fl_snappy_map_build(&map, (fl_bytes){stream, stored}, &last_error));
        for (int i = 0; i < 100; i++) {
            uint32_t start = (uint32_t)fl_random_below(&random, SIZE);
            uint32_t size = 1 + (uint32_t)fl_random_below(&random, (SIZE - start) >> i % 12);
            fl_snappy_cut cut = fl_snappy_map_cut(&map, start, size);
            assert_true(cut.skip < PIECE && cut.start + cut.length <= stored);
            assert_true(fl_snappy_expand_cut((fl_bytes){stream + cut.start, cut.length},
                                             cut.literal, out, cut.skip + size));
            assert_memory_equal(out + cut.skip, data + start, size);
        }
        fl_snappy_map_free(&map);
    }
}

static fl_status read_rows(fl_dataset *dataset, int64_t *rows) {
    fl_iterator *iterator;
    FL_TRY(fl_dataset_scan(dataset, 0, fl_min(fl_dataset_rows(dataset), 300), 100, NULL, &iterator,
                           &last_error));
    fl_status status;
    for (fl_batch *batch; (status = fl_iterator_next(iterator, -1, &batch, &last_error)) == FL_OK;
         fl_batch_release(batch))
        *rows += fl_batch_rows(batch);
    fl_iterator_release(iterator);
    return status == FL_END ? FL_OK : status;
}

/* Its first rows, from a dataset that has been saved and loaded. */
static fl_status read_start(const char *path, int64_t *rows) {
    fl_dataset *opened, *loaded;
    FL_TRY(open_by_name(path, &opened));
    void *bytes;
    size_t size;
    OK(fl_dataset_save(opened, &bytes, &size, &last_error));
    OK(fl_dataset_load(bytes, size, NULL, &loaded, &last_error));
    fl_status status = read_rows(loaded, rows);
    fl_free(bytes);
    fl_dataset_release(opened);
    fl_dataset_release(loaded);
    return status;
}

static int count_refusals_of_damage(const char *path, fl_random *random) {
    int refusals = 0;
    fl_vector bytes = {0};
    read_file(path, &bytes);
    for (int round = 0; round < 12 && bytes.size < 200000; round++) {
        size_t span = round % 2 ? bytes.size : (size_t)fl_min((int64_t)bytes.size, 600);
        uint8_t *byte =
                    (uint8_t *)bytes.data + bytes.size - 1 - fl_random_below(random, (int64_t)span),
                before = *byte;
        *byte = (uint8_t)fl_random_bits(random);
        const char *copy = scratch_path("%d-%s", round, fl_path_name(path));
        write_file(copy, bytes.data, bytes.size);
        refusals += read_start(copy, &(int64_t){0}) != FL_OK;
        *byte = before;
    }
    fl_vector_free(&bytes);
    return refusals;
}

static void real_files_are_read_and_their_damage_is_survived(void **state) {
    const char *data = getenv("FEEDLINE_TEST_DATA");
    if (!data)
        skip();
    char pattern[1024];
    snprintf(pattern, sizeof pattern, "%s/{parquet-testing/*.parquet,tar/*.tar,tar/*.tgz}", data);
    setenv("FEEDLINE_CACHE_DIR", make_scratch(), 1);
    glob_t files;
    assert_int_equal(glob(pattern, GLOB_BRACE, NULL, &files), 0);
    fl_random random = seeded_random();
    int refusals = 0;
    for (size_t i = 0; i < files.gl_pathc; i++) {
        int64_t rows = 0;
        if (strstr(files.gl_pathv[i], "incorrect_map_schema")) /* has only a map */
            continue;
        OK(read_start(files.gl_pathv[i], &rows));
        assert_true(rows > 0);
        refusals += count_refusals_of_damage(files.gl_pathv[i], &random);
    }
    assert_true(refusals > 20);
    globfree(&files);
}

static void braces_expand_as_in_a_shell(void **state) {
    static const char *const cases[][2] = {
        {"a{08..11}b", "a08b a09b a10b a11b "},
        {"{9..11}", "9 10 11 "},
        {"{2..1}{a,,b}", "2a 2 2b 1a 1 1b "},
        {"{a}{1..}{x,y", "{a}{1..}{x,y "},
    };
    for (size_t i = 0; i < FL_COUNT(cases); i++) {
        fl_strings paths = {0};
        fl_vector joined = {0};
        OK(fl_expand_braces(cases[i][0], &paths, &last_error));
        for (size_t j = 0; j < fl_strings_view(&paths).count; j++)
            fl_vector_print(&joined, "%s ", fl_strings_view(&paths).items[j]);
        assert_string_equal(joined.data, cases[i][1]);
        fl_vector_free(&joined);
        fl_strings_free(&paths);
    }
}

static void a_column_of_paths_is_downloaded(void **state) {
    fl_dataset *images, *fetched;
    OK(fl_read_images(NAMES(make_image_folder(20)), NULL, &images, &last_error));
    fl_step *step;
    OK(fl_download_create(NULL, &step, &last_error));
    OK(fl_dataset_transform(images, "path", step, "image", &fetched, &last_error));
    fl_step_release(step);
    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = 6;
    fl_loader *loaders[] = {make_loader(images, &options), make_loader(fetched, &options)};
    assert_int_equal(hash_epoch(loaders[0]), hash_epoch(loaders[1]));
    fl_loader_release(loaders[0]);
    fl_loader_release(loaders[1]);
    fl_dataset_release(fetched);
    fl_dataset_release(images);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_part_of_a_snappy_stream_can_be_read_alone),
        cmocka_unit_test_teardown(real_files_are_read_and_their_damage_is_survived, remove_scratch),
        cmocka_unit_test(braces_expand_as_in_a_shell),
        cmocka_unit_test_teardown(a_column_of_paths_is_downloaded, remove_scratch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

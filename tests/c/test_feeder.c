/* Batches of rows that the caller names, and steps on one value. */
#include "feedline_front.h"
#include "support.h"

enum { ROWS = 12, PATIENCE_MS = 60000 };

static fl_loader *open_loader(fl_dataset *dataset, int64_t threads) {
    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = 4;
    options.threads = threads;
    options.prefetch = 3;
    return make_loader(dataset, &options);
}

static fl_feeder *open_feeder(fl_dataset *dataset, int64_t threads) {
    fl_loader *loader = open_loader(dataset, threads);
    fl_feeder *feeder;
    OK(fl_feeder_create(loader, &feeder, &last_error));
    fl_loader_release(loader);
    return feeder;
}

static fl_batch *take(fl_feeder *feeder) {
    fl_batch *batch;
    OK(fl_feeder_take(feeder, PATIENCE_MS, &batch, &last_error));
    return batch;
}

static void assert_same_path(const fl_batch *batch, int64_t slot, const fl_batch *all,
                             int64_t row) {
    fl_array got, wanted;
    REQUIRE(fl_batch_value(batch, fl_batch_find(batch, "path"), slot, &got));
    REQUIRE(fl_batch_value(all, fl_batch_find(all, "path"), row, &wanted));
    assert_int_equal(got.size, wanted.size);
    assert_memory_equal(got.data, wanted.data, got.size);
}

/* Feeds and takes in a random rhythm, with batches both smaller and larger than batch_size. */
static uint64_t hash_random_batches(fl_dataset *dataset, const fl_batch *all, int64_t threads,
                                    fl_random random, fl_random rhythm) {
    enum { BATCHES = 40, MOST_ROWS = 9 };
    int64_t rows[BATCHES][MOST_ROWS], counts[BATCHES];
    fl_feeder *feeder = open_feeder(dataset, threads);
    uint64_t hash = 0;
    for (int fed = 0, taken = 0; taken < BATCHES;) {
        if (fed < BATCHES && (fed == taken || fl_random_below(&rhythm, 2))) {
            counts[fed] = 1 + fl_random_below(&random, MOST_ROWS);
            for (int64_t slot = 0; slot < counts[fed]; slot++)
                rows[fed][slot] = fl_random_below(&random, ROWS);
            OK(fl_feeder_add(feeder, rows[fed], counts[fed], (uint64_t)fed, &last_error));
            fed++;
            continue;
        }
        fl_batch *batch = take(feeder);
        assert_int_equal(fl_batch_rows(batch), counts[taken]);
        for (int64_t slot = 0; slot < counts[taken]; slot++)
            assert_same_path(batch, slot, all, rows[taken][slot]);
        hash = hash_batch(hash, batch);
        fl_batch_release(batch);
        taken++;
    }
    fl_batch *none;
    assert_int_equal(fl_feeder_take(feeder, 0, &none, &last_error), FL_END);
    fl_feeder_release(feeder);
    return hash;
}

static void batches_have_the_fed_rows_whatever_the_timing(void **state) {
    fl_dataset *dataset = training_images(make_image_folder(ROWS));
    fl_iterator *scan;
    OK(fl_dataset_scan(dataset, 0, ROWS, ROWS, NULL, &scan, &last_error));
    fl_batch *all = next_batch(scan);
    fl_random random = seeded_random();
    assert_int_equal(hash_random_batches(dataset, all, 1, random, (fl_random){1}),
                     hash_random_batches(dataset, all, 3, random, (fl_random){2}));
    fl_batch_release(all);
    fl_iterator_release(scan);
    fl_dataset_release(dataset);
}

static void a_repeated_row_is_augmented_anew(void **state) {
    fl_dataset *dataset = training_images(make_image_folder(ROWS));
    fl_feeder *feeder = open_feeder(dataset, 2);
    OK(fl_feeder_add(feeder, (int64_t[]){5, 5}, 2, 0, &last_error));
    fl_batch *batch = take(feeder);
    fl_array images = column_of(batch, "image");
    assert_memory_not_equal(images.data, (char *)images.data + images.size / 2, images.size / 2);
    fl_batch_release(batch);
    /* Releasing a feeder drops the work in progress. */
    for (int i = 0; i < 8; i++)
        OK(fl_feeder_add(feeder, (int64_t[]){1, 2, 3}, 3, 0, &last_error));
    fl_feeder_release(feeder);
    fl_dataset_release(dataset);
}

static void a_failed_batch_is_reported_and_passed(void **state) {
    fl_dataset *dataset = training_images(make_image_folder(ROWS));
    fl_feeder *feeder = open_feeder(dataset, 2);
    FAILS(fl_feeder_add(feeder, (int64_t[]){ROWS}, 1, 0, &last_error), FL_ERROR_RANGE, "no row 12");
    FAILS(fl_feeder_add(feeder, (int64_t[]){-1}, 1, 0, &last_error), FL_ERROR_RANGE, "no row -1");
    FAILS(fl_feeder_add(feeder, NULL, 0, 0, &last_error), FL_ERROR_ARGUMENT, "0 rows");
    OK(fl_feeder_add(feeder, (int64_t[]){0}, 1, 0, &last_error));
    fl_batch *batch = take(feeder);
    fl_array value;
    REQUIRE(fl_batch_value(batch, fl_batch_find(batch, "path"), 0, &value));
    fl_vector path = {0};
    fl_vector_print(&path, "%.*s", (int)value.size, (const char *)value.data);
    write_file(path.data, "spoilt", 6);
    fl_batch_release(batch);

    OK(fl_feeder_add(feeder, (int64_t[]){1, 0}, 2, 0, &last_error));
    OK(fl_feeder_add(feeder, (int64_t[]){1, 2, 3}, 3, 0, &last_error));
    assert_null(take(feeder));
    assert_non_null(strstr(last_error.message, path.data));
    batch = take(feeder);
    assert_int_equal(fl_batch_rows(batch), 3);
    fl_batch_release(batch);
    fl_vector_free(&path);
    fl_feeder_release(feeder);
    fl_dataset_release(dataset);
}

static void a_mix_cannot_be_fed(void **state) {
    fl_dataset *dataset = training_images(make_image_folder(ROWS)), *mixed;
    OK(fl_mix((fl_dataset *[]){dataset, dataset}, (double[]){1, 2}, 2, FL_STOP_REPEAT, &mixed,
              &last_error));
    fl_loader *loader = open_loader(mixed, 1);
    fl_feeder *feeder;
    FAILS(fl_feeder_create(loader, &feeder, &last_error), FL_ERROR_ARGUMENT, "cannot be fed");
    fl_loader_release(loader);
    fl_dataset_release(mixed);
    fl_dataset_release(dataset);
}

static void steps_apply_to_one_value(void **state) {
    fl_step *steps[3];
    OK(fl_step_create("RandomHorizontalFlip", "{\"p\": 1}", &steps[0], &last_error));
    OK(fl_step_create("Normalize", "{\"mean\": 0, \"std\": 0.5}", &steps[1], &last_error));
    OK(fl_step_create("Download", NULL, &steps[2], &last_error));
    uint8_t pixels[] = {0, 0, 255, 255, 0, 0};
    fl_array image = {FL_UINT8, .ndim = 3, .shape = {1, 2, 3}, .data = pixels, .size = 6}, result;
    fl_step_runner *runner, *downloader;
    OK(fl_step_runner_create(steps, 2, &runner, &last_error));
    OK(fl_step_runner_create(steps, 3, &downloader, &last_error));
    OK(fl_step_runner_apply(runner, &image, 0, &result, &last_error));
    fl_step_runner_release(runner);
    assert_int_equal(result.dtype, FL_FLOAT32);
    assert_memory_equal(result.data, ((float[]){2, 0, 0, 0, 0, 2}), 6 * sizeof(float));
    fl_buffer_release(result.owner);
    FAILS(fl_step_runner_apply(downloader, &image, 0, &result, &last_error), FL_ERROR_ARGUMENT,
          "Download cannot be applied");
    fl_step_runner_release(downloader);
    for (int i = 0; i < 3; i++)
        fl_step_release(steps[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(batches_have_the_fed_rows_whatever_the_timing, remove_scratch),
        cmocka_unit_test_teardown(a_repeated_row_is_augmented_anew, remove_scratch),
        cmocka_unit_test_teardown(a_failed_batch_is_reported_and_passed, remove_scratch),
        cmocka_unit_test_teardown(a_mix_cannot_be_fed, remove_scratch),
        cmocka_unit_test(steps_apply_to_one_value),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

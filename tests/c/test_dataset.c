/* Sources, verbs, steps and callbacks, through the public API alone. */
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "support.h"

/* Datasets that are released when the test ends. */
static fl_dataset *made[64];
static size_t made_count;

static fl_dataset **keep(void) { return &made[made_count++]; }
static fl_dataset *latest(void) { return made[made_count - 1]; }

static int release_made(void **state) {
    for (; made_count > 0; made[made_count] = NULL)
        fl_dataset_release(made[--made_count]);
    return remove_scratch(state);
}

static fl_batch *read_all(fl_dataset *dataset) {
    fl_iterator *iterator;
    int64_t rows = fl_dataset_rows(dataset);
    OK(fl_dataset_scan(dataset, 0, rows, rows, NULL, &iterator, &last_error));
    fl_batch *batch = next_batch(iterator);
    fl_iterator_release(iterator);
    return batch;
}

#define ASSERT_COLUMN(dataset, name, ...)                                                          \
    assert_column(dataset, name, (int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}))

static void assert_column(fl_dataset *dataset, const char *name, const int64_t *expected,
                          size_t size) {
    fl_batch *batch = read_all(dataset);
    assert_int_equal(column_of(batch, name).size, size);
    assert_memory_equal(column_of(batch, name).data, expected, size);
    fl_batch_release(batch);
}

static void count_warning(void *count, const char *message) { ++*(int *)count; }

static void folders_are_listed_in_order_without_litter(void **state) {
    const char *root = make_scratch();
    static const char *const files[] = {"a/1.JPG",     "a/x/0.png", "a-b/2.webp",
                                        "b/0.bmp",     "b/._0.bmp", "b/.hidden/1.jpg",
                                        "b/notes.txt", "b/3.gif",   ".git/4.jpg"};
    for (size_t i = 0; i < FL_COUNT(files); i++)
        write_file(scratch_path("%s", files[i]), "x", 1);
    assert_int_equal(symlink(root, scratch_path("a/x/loop")), 0);
    int warnings = 0;
    fl_image_options options = FL_IMAGE_OPTIONS;
    options.monitor = (fl_monitor){&warnings, NULL, count_warning};
    OK(fl_read_images(NAMES(root), &options, keep(), &last_error));
    ASSERT_COLUMN(latest(), "label", 0, 0, 1, 2);
    assert_string_equal(fl_dataset_classes(latest()).items[1], "a-b");
    assert_int_equal(warnings, 1);

    options.classes = NAMES("b", "unused", "a-b", "a");
    OK(fl_read_images(NAMES(root), &options, keep(), &last_error));
    ASSERT_COLUMN(latest(), "label", 3, 3, 2, 0);
    options.classes = NAMES("a", "b");
    FAILS(fl_read_images(NAMES(root), &options, keep(), &last_error), FL_ERROR_ARGUMENT, "\"a-b\"");

    char pattern[256];
    snprintf(pattern, sizeof pattern, "%s/**/[03].*", root);
    OK(fl_read_images(NAMES(pattern), NULL, keep(), &last_error));
    ASSERT_COLUMN(latest(), "label", 1, 0, 0);
    FAILS(fl_read_images(NAMES(scratch_path("none")), NULL, keep(), &last_error),
          FL_ERROR_NOT_FOUND, "none");
}

static fl_array number(int64_t *value) {
    return (fl_array){.dtype = FL_INT64, .data = value, .size = sizeof *value};
}

static fl_status count_rows(void *releases, const fl_call *call, fl_error *error) {
    for (int64_t i = 0; i < fl_batch_rows(call->input); i++) {
        int64_t row = call->rows[i];
        fl_array value = number(&row);
        FL_TRY(fl_batch_set_value(call->output, "n", i, &value, error));
    }
    return FL_OK;
}

static void count_release(void *releases) {
    if (releases)
        atomic_fetch_add((atomic_int *)releases, 1);
}

static fl_dataset *counting(int64_t rows, atomic_int *releases) {
    fl_callback callback = FL_CALLBACK_OPTIONS;
    callback.context = releases;
    callback.run = count_rows;
    callback.release = count_release;
    callback.concurrency = 3;
    OK(fl_from_callback(rows, &callback, keep(), &last_error));
    return latest();
}

static fl_dataset *with_numbers(fl_dataset *dataset, const char *name, int64_t *values,
                                int64_t count) {
    fl_batch *batch;
    OK(fl_batch_create(count, &batch, &last_error));
    fl_array array = {FL_INT64, 1, {count}, values, (size_t)count * sizeof *values};
    OK(fl_batch_set_array(batch, name, &array, &last_error));
    OK(fl_dataset_with_columns(dataset, batch, keep(), &last_error));
    fl_batch_release(batch);
    return latest();
}

static bool relink(void *context, uint64_t saved_context, fl_callback *callback) {
    callback->run = count_rows;
    return true;
}

static void verbs_compose_and_survive_saving(void **state) {
    fl_dataset *base = counting(6, NULL), *parts[2], *dataset;
    OK(fl_dataset_take(base, (int64_t[]){5, -3, 5}, 3, keep(), &last_error));
    parts[0] = with_numbers(latest(), "tag", (int64_t[]){10, 11, 12}, 3);
    OK(fl_dataset_limit(base, 2, keep(), &last_error));
    dataset = with_numbers(with_numbers(latest(), "old", (int64_t[]){20, 21}, 2), "lone",
                           (int64_t[]){0, 0}, 2);
    OK(fl_dataset_rename(dataset, NAMES("old"), NAMES("tag"), keep(), &last_error));
    parts[1] = latest();
    OK(fl_concat(parts, 2, keep(), &last_error));
    dataset = latest();
    OK(fl_dataset_take(dataset, (int64_t[]){4, 2, 1, 3}, 4, keep(), &last_error));
    dataset = latest();
    assert_int_equal(fl_dataset_column_count(dataset), 2);

    fl_relinker relinker = {sizeof relinker, .callback = relink};
    uint8_t *bytes;
    size_t size;
    OK(fl_dataset_save(dataset, (void **)&bytes, &size, &last_error));
    FAILS(fl_dataset_load(bytes, size, NULL, keep(), &last_error), FL_ERROR_ARGUMENT,
          "no function");
    OK(fl_dataset_load(bytes, size, &relinker, keep(), &last_error));
    ASSERT_COLUMN(latest(), "n", 1, 5, 3, 0);
    ASSERT_COLUMN(latest(), "tag", 21, 12, 11, 20);
    fl_dataset *loaded;
    for (size_t at = 0; at < size; at++) {
        assert_int_equal(fl_dataset_load(bytes, at, &relinker, &loaded, NULL), FL_ERROR_DATA);
        bytes[at] ^= 1;
        assert_int_equal(fl_dataset_load(bytes, size, &relinker, &loaded, NULL), FL_ERROR_DATA);
        bytes[at] ^= 1;
    }
    fl_free(bytes);
}

static void mistakes_show_when_the_pipeline_is_built(void **state) {
    fl_dataset *base = counting(3, NULL), *out;
    FAILS(fl_dataset_select(base, NAMES("m"), &out, &last_error), FL_ERROR_COLUMN,
          "the columns are \"n\"");
    FAILS(fl_dataset_drop(base, NAMES("n"), &out, &last_error), FL_ERROR_ARGUMENT, "at least one");
    FAILS(fl_dataset_take(base, (int64_t[]){3}, 1, &out, &last_error), FL_ERROR_RANGE, "no row 3");
    fl_step *step;
    FAILS(fl_step_create("Blur", NULL, &step, &last_error), FL_ERROR_ARGUMENT, "Resize");
    FAILS(fl_step_create("Resize", NULL, &step, &last_error), FL_ERROR_ARGUMENT, "size must be");
    FAILS(fl_step_create("Resize", "{\"size\": 8, \"sise\": 1}", &step, &last_error),
          FL_ERROR_ARGUMENT, "sise");
    OK(fl_step_create("Resize", "{\"size\": 8}", &step, &last_error));
    FAILS(fl_dataset_transform(base, "n", step, NULL, &out, &last_error), FL_ERROR_ARGUMENT,
          "not int64");
    fl_step_release(step);
}

/* Gives each row the sum of the batch's `n`. */
static fl_status sum_batch(void *context, const fl_call *call, fl_error *error) {
    fl_array numbers = column_of(call->input, "n");
    int64_t sum = 0;
    for (int64_t i = 0; i < numbers.shape[0]; i++)
        sum += ((int64_t *)numbers.data)[i];
    fl_array value = number(&sum);
    for (int64_t i = 0; i < numbers.shape[0]; i++)
        FL_TRY(fl_batch_set_value(call->output, context, i, &value, error));
    return FL_OK;
}

static fl_dataset *with_sums(fl_dataset *dataset, const char *name) {
    fl_callback callback = FL_CALLBACK_OPTIONS;
    callback.context = (void *)name;
    callback.run = sum_batch;
    callback.per_batch = true;
    OK(fl_dataset_map(dataset, &callback, keep(), &last_error));
    return latest();
}

static void a_batch_callback_sees_the_rows_beneath_it(void **state) {
    atomic_int releases = 0;
    fl_dataset *parts[] = {with_sums(counting(3, &releases), "own"),
                           with_sums(counting(4, &releases), "own")};
    OK(fl_concat(parts, 2, keep(), &last_error));
    fl_dataset *both = with_sums(latest(), "all");
    ASSERT_COLUMN(both, "own", 3, 3, 3, 6, 6, 6, 6);
    ASSERT_COLUMN(both, "all", 9, 9, 9, 9, 9, 9, 9);
    assert_int_equal(releases, 0);
    release_made(state);
    assert_int_equal(releases, 2);
}

static void a_batch_callback_sees_the_substitute_of_a_row_that_fails_later(void **state) {
    fl_dataset *dataset = with_sums(counting(8, NULL), "sum");
    dataset = with_numbers(dataset, "image", (int64_t[]){0, 1, 2, 300, 4, 5, 6, 7}, 8);
    fl_dataset **narrowed = keep();
    *narrowed = fl_dataset_retain(dataset);
    add_image_step(narrowed, "Cast", "{\"dtype\": \"uint8\"}");
    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = 8;
    options.replace_bad_rows = true;
    fl_loader *loader = make_loader(*narrowed, &options);
    fl_iterator *iterator = make_iterator(loader);
    fl_batch *batch = next_batch(iterator);
    int64_t substitute = ((int64_t *)column_of(batch, "n").data)[3];
    assert_int_not_equal(substitute, 3);
    for (int i = 0; i < 8; i++)
        assert_int_equal(((int64_t *)column_of(batch, "sum").data)[i], 28 - 3 + substitute);
    fl_batch_release(batch);
    fl_iterator_release(iterator);
    fl_loader_release(loader);
}

static void every_image_step_gives_the_shape_that_it_promised(void **state) {
    static const char *const steps[][2] = {
        {"DecodeImage", "{\"mode\": \"RGBA\"}"},
        {"Resize", "{\"size\": 37, \"max_size\": 50, \"interpolation\": \"bicubic\"}"},
        {"RandomVerticalFlip", NULL},
        {"RandomCrop",
         "{\"size\": 45, \"padding\": 3, \"pad_if_needed\": true, \"padding_mode\": \"reflect\"}"},
        {"Resize", "{\"size\": [9, 70], \"interpolation\": \"nearest\"}"},
        {"CenterCrop", "{\"size\": [12, 33]}"},
        {"Cast", "{\"dtype\": \"int16\"}"},
        {"ChannelsLast", NULL},
    };
    fl_dataset **dataset = keep();
    OK(fl_read_images(NAMES(make_image_folder(9)), NULL, dataset, &last_error));
    for (size_t i = 0; i < FL_COUNT(steps); i++) {
        add_image_step(dataset, steps[i][0], steps[i][1]);
        fl_field field = fl_dataset_field(*dataset, 0);
        fl_batch *batch = read_all(*dataset);
        fl_array value;
        for (int64_t row = 0; fl_batch_value(batch, 0, row, &value); row++)
            for (int axis = 0; axis < 3; axis++)
                assert_true(field.shape[axis] == value.shape[axis] ||
                            (field.shape[axis] == FL_UNEVEN && i < 3));
        fl_batch_release(batch);
    }
    assert_memory_equal(fl_dataset_field(*dataset, 0).shape, ((int64_t[]){12, 33, 4}),
                        3 * sizeof(int64_t));
}

/* A grey picture serves as its own mask, so with nearest sampling the two must stay alike. */
static void a_mask_goes_through_a_recipe_with_its_image(void **state) {
    static uint8_t pixels[12][1][30][40];
    for (size_t i = 0; i < 12 * sizeof *pixels; i++)
        ((uint8_t *)pixels)[i] = (uint8_t)(1 + i % 97);
    fl_strided_array columns[] = {
        {"image", FL_UINT8, 4, {12, 1, 30, 40}, {1200, 1200, 40, 1}, pixels}, {0}};
    columns[1] = columns[0];
    columns[1].name = "mask";
    OK(fl_from_arrays(&(fl_arrays){sizeof(fl_arrays), columns, 2}, keep(), &last_error));
    static const char *const recipe[][2] = {
        {"Pad", "{\"padding\": 3}"},
        {"RandomAffine", "{\"degrees\": 30, \"shear\": 10}"},
        {"RandomApply", "{\"transforms\": [[\"RandomRotation\", {\"degrees\": 45}]]}"},
        {"RandomSolarize", "{\"threshold\": 1, \"p\": 1}"},
    };
    fl_step *steps[FL_COUNT(recipe)];
    for (size_t i = 0; i < FL_COUNT(recipe); i++)
        OK(fl_step_create(recipe[i][0], recipe[i][1], &steps[i], &last_error));
    fl_dataset *plain = latest();
    OK(fl_dataset_transform_with_mask(plain, "image", "mask", steps, FL_COUNT(steps), 200, keep(),
                                      &last_error));
    for (size_t i = 0; i < FL_COUNT(recipe); i++)
        fl_step_release(steps[i]);
    fl_batch *batch = read_all(latest());
    fl_array image = column_of(batch, "image"), mask = column_of(batch, "mask");
    assert_int_equal(mask.size, 12 * 36 * 46);
    size_t borders = 0;
    for (size_t i = 0; i < mask.size; i++) {
        uint8_t label = ((const uint8_t *)mask.data)[i];
        assert_int_equal(((const uint8_t *)image.data)[i], label == 200 ? 0 : 255 - label);
        borders += label == 200;
    }
    assert_in_range(borders, mask.size / 5, mask.size / 2);
    fl_batch_release(batch);
}

static void channels_change_between_other_steps(void **state) {
    static uint8_t pixels[2][3][30][40];
    for (int row = 0; row < 2; row++)
        memset(pixels[row][0], 200, sizeof pixels[row][0]);
    fl_strided_array column = {"image", FL_UINT8, 4, {2, 3, 30, 40}, {3600, 1200, 40, 1}, pixels};
    OK(fl_from_arrays(&(fl_arrays){sizeof(fl_arrays), &column, 1}, keep(), &last_error));
    static const char *const recipe[][2] = {
        {"Resize", "{\"size\": [9, 11]}"},
        {"Grayscale", "{}"},
        {"RandomPosterize", "{\"bits\": 4, \"p\": 1}"},
        {"RGB", "{}"},
        {"RandomAdjustSharpness", "{\"sharpness_factor\": 2, \"p\": 1}"},
    };
    for (size_t i = 0; i < FL_COUNT(recipe); i++) {
        fl_step *step;
        OK(fl_step_create(recipe[i][0], recipe[i][1], &step, &last_error));
        fl_dataset *before = latest();
        OK(fl_dataset_transform(before, "image", step, NULL, keep(), &last_error));
        fl_step_release(step);
    }
    fl_batch *batch = read_all(latest());
    fl_array image = column_of(batch, "image");
    assert_int_equal(image.size, 2 * 3 * 9 * 11);
    /* The luma of that red is 60, and its four high bits are 48. */
    for (size_t i = 0; i < image.size; i++)
        assert_int_equal(((const uint8_t *)image.data)[i], 48);
    fl_batch_release(batch);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(folders_are_listed_in_order_without_litter, release_made),
        cmocka_unit_test_teardown(verbs_compose_and_survive_saving, release_made),
        cmocka_unit_test_teardown(mistakes_show_when_the_pipeline_is_built, release_made),
        cmocka_unit_test_teardown(a_batch_callback_sees_the_rows_beneath_it, release_made),
        cmocka_unit_test_teardown(a_batch_callback_sees_the_substitute_of_a_row_that_fails_later,
                                  release_made),
        cmocka_unit_test_teardown(a_mask_goes_through_a_recipe_with_its_image, release_made),
        cmocka_unit_test_teardown(channels_change_between_other_steps, release_made),
        cmocka_unit_test_teardown(every_image_step_gives_the_shape_that_it_promised, release_made),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

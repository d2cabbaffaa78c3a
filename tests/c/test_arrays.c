/* Borrowed arrays, caches and the caller's allocator. */
#include <stdatomic.h>
#include <stdlib.h>

#include "column/column.h"
#include "support.h"

enum { ROWS = 48, SIDE = 160 };

static uint8_t pixels[ROWS][3][SIDE][SIDE];
static int64_t ids[ROWS];
static atomic_int releases, blocks_lent, blocks_out, allocators_destroyed;

static void count_release(void *context) { releases++; }

static bool describe_arrays(void *context, uint64_t tag, fl_arrays *out) {
    static const fl_strided_array items[] = {
        {"id", FL_INT64, 1, {ROWS}, {sizeof *ids}, ids},
        {"image",
         FL_UINT8,
         4,
         {ROWS, 3, SIDE, SIDE},
         {sizeof *pixels, sizeof **pixels, SIDE, 1},
         pixels},
    };
    *out = (fl_arrays){sizeof *out, items, FL_COUNT(items), tag, .release = count_release};
    return tag == 7;
}

static fl_dataset *borrow_arrays(void) {
    fl_random random = seeded_random();
    for (size_t i = 0; i < (size_t)ROWS * 3 * SIDE * SIDE; i++)
        ((uint8_t *)pixels)[i] = (uint8_t)fl_random_below(&random, 256);
    for (int i = 0; i < ROWS; i++)
        ids[i] = i;
    fl_arrays arrays;
    describe_arrays(NULL, 7, &arrays);
    fl_dataset *dataset;
    OK(fl_from_arrays(&arrays, &dataset, &last_error));
    return dataset;
}

static fl_loader_options shuffled(void) {
    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = 5;
    options.shuffle = FL_SHUFFLE_GLOBAL;
    options.threads = 3;
    return options;
}

static uint64_t hash_epochs(fl_dataset *dataset) {
    fl_loader_options options = shuffled();
    fl_loader *loader = make_loader(dataset, &options);
    uint64_t hash = 0;
    for (int epoch = 0; epoch < 3; epoch++)
        hash = fl_hash(hash, hash_epoch(loader));
    fl_loader_release(loader);
    return hash;
}

static void saved_arrays_are_asked_for_again_and_released_once(void **state) {
    releases = 0;
    fl_dataset *dataset = borrow_arrays(), *loaded;
    void *bytes;
    size_t size;
    OK(fl_dataset_save(dataset, &bytes, &size, &last_error));
    FAILS(fl_dataset_load(bytes, size, NULL, &loaded, &last_error), FL_ERROR_ARGUMENT, "arrays");
    fl_relinker relinker = FL_RELINKER_OPTIONS;
    relinker.arrays = describe_arrays;
    OK(fl_dataset_load(bytes, size, &relinker, &loaded, &last_error));
    fl_free(bytes);
    assert_int_equal(hash_epochs(loaded), hash_epochs(dataset));
    assert_int_equal(releases, 0);
    fl_dataset_release(dataset);
    fl_dataset_release(loaded);
    assert_int_equal(releases, 2);
}

static void a_cache_of_any_size_changes_no_batch(void **state) {
    setenv("FEEDLINE_CACHE_DIR", make_scratch(), true);
    const int64_t limits[] = {FL_AUTO, sizeof pixels / 2, 0};
    fl_dataset *plain = borrow_arrays(), *cached[FL_COUNT(limits)];
    for (size_t i = 0; i < FL_COUNT(limits); i++)
        OK(fl_dataset_cache(plain, limits[i], NULL, &cached[i], &last_error));
    add_image_step(&plain, "RandomCrop", "{\"size\": 20}");
    for (size_t i = 0; i < FL_COUNT(limits); i++) {
        add_image_step(&cached[i], "RandomCrop", "{\"size\": 20}");
        assert_int_equal(hash_epochs(cached[i]), hash_epochs(plain));
        fl_dataset_release(cached[i]);
    }
    fl_dataset_release(plain);
}

/* It has nothing to give every third time. */
static void *lend(void *context, size_t size) {
    if (++blocks_lent % 3 == 0)
        return NULL;
    blocks_out++;
    return aligned_alloc(64, (size_t)fl_round_up((int64_t)size, 64));
}

static void take_back(void *context, void *data, size_t size) {
    blocks_out--;
    free(data);
}

static void count_destruction(void *context) { allocators_destroyed++; }

static void assert_rows_are_the_arrays(const fl_batch *batch) {
    fl_array id = column_of(batch, "id"), image = column_of(batch, "image");
    assert_int_equal(image.dtype, FL_UINT8);
    for (int64_t i = 0; i < id.shape[0]; i++)
        assert_memory_equal((uint8_t *)image.data + (size_t)i * sizeof *pixels,
                            pixels[((int64_t *)id.data)[i]], sizeof *pixels);
}

static void lent_memory_outlives_the_loader_and_all_comes_back(void **state) {
    fl_dataset *dataset = borrow_arrays();
    add_image_step(&dataset, "Normalize", "{\"mean\": [0, 0.5, 1], \"std\": [1, 1, 2]}");
    fl_loader_options options = shuffled();
    options.allocator = (fl_allocator){NULL, lend, take_back, count_destruction};
    options.defer_scaling = true;
    fl_loader *loader = make_loader(dataset, &options);
    int axis;
    fl_array table;
    assert_false(fl_loader_scaling(loader, "id", &axis, &table));
    assert_true(fl_loader_scaling(loader, "image", &axis, &table));
    assert_int_equal(axis, 0);
    assert_float_equal(((float *)table.data)[2 * 256 + 51], (0.2 - 1) / 2, 1e-6);

    fl_iterator *iterator = make_iterator(loader);
    fl_batch *first = next_batch(iterator), *peeked;
    fl_status status;
    while ((status = fl_iterator_peek(iterator, 0, &peeked, &last_error)) == FL_PENDING) {
    }
    OK(status);
    fl_batch *second = next_batch(iterator);
    assert_ptr_equal(column_of(peeked, "image").data, column_of(second, "image").data);
    fl_batch_release(second);
    fl_iterator_release(iterator);
    hash_epoch(loader);
    fl_loader_release(loader);
    fl_dataset_release(dataset);

    assert_rows_are_the_arrays(first);
    assert_rows_are_the_arrays(peeked);
    fl_batch_release(first);
    fl_batch_release(peeked);
    assert_true(blocks_lent >= 2 * ROWS / 5);
    assert_int_equal(blocks_out, 0);
    assert_int_equal(allocators_destroyed, 1);
}

static void null_flags_stay_out_of_lent_memory_and_are_handed_over(void **state) {
    fl_budget *budget;
    OK(fl_budget_create(INT64_MAX / 2, &fl_system_allocator, &budget, &last_error));
    fl_output_allocator *allocator;
    OK(fl_output_allocator_create(&fl_system_allocator, &allocator, &last_error));
    fl_type type = {.dtype = FL_INT64, .nullable = true};
    fl_column column;
    OK(fl_column_init_output(&column, &type, 64, true, budget, allocator, &last_error));
    assert_int_equal(column.storage->size, 64 * sizeof(int64_t));
    OK(fl_column_set_null(&column, 63, &last_error));
    for (int64_t row = 0; row < 64; row++)
        assert_int_equal(fl_column_lacks_number(&column, row), row == 63);
    fl_column_hand_over(&column);
    assert_int_equal(fl_budget_used(budget), 0);
    fl_column_free(&column);
    fl_output_allocator_release(allocator);
    fl_budget_release(budget);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(saved_arrays_are_asked_for_again_and_released_once),
        cmocka_unit_test(a_cache_of_any_size_changes_no_batch),
        cmocka_unit_test(lent_memory_outlives_the_loader_and_all_comes_back),
        cmocka_unit_test(null_flags_stay_out_of_lent_memory_and_are_handed_over),
    };
    return cmocka_run_group_tests(tests, NULL, remove_scratch);
}

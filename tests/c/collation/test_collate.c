/* Collators through the C API. */
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "feedline_front.h"
#include "support.h"

enum { ROWS = 7, PADDING = -2 };

static atomic_int allocations;

static void *allocate(void *context, size_t size) {
    allocations++;
    return aligned_alloc(64, (size_t)fl_round_up((int64_t)size, 64));
}

static void release(void *context, void *data, size_t size) { free(data); }

/* Row n is an (n % 3, 2) array, and every number in it is n. */
static fl_status make_rows(void *context, const fl_call *call, fl_error *error) {
    for (int64_t i = 0; i < fl_batch_rows(call->input); i++) {
        int16_t n = (int16_t)call->rows[i], numbers[] = {n, n, n, n};
        fl_array value = {FL_INT16, 2, {n % 3, 2}, numbers, (size_t)(n % 3) * 2 * sizeof n};
        fl_status status = fl_batch_set_value(call->output, "x", i, &value, error);
        if (status != FL_OK)
            return status;
    }
    return FL_OK;
}

static fl_dataset *uneven_rows(void) {
    fl_callback callback = FL_CALLBACK_OPTIONS;
    callback.run = make_rows;
    fl_dataset *dataset;
    OK(fl_from_callback(ROWS, &callback, &dataset, &last_error));
    return dataset;
}

static fl_batch *only_batch(const char *collator, const char *arguments) {
    fl_dataset *dataset = uneven_rows();
    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = ROWS;
    options.collate = &(fl_collation){"x", collator, arguments};
    options.collate_count = 1;
    options.allocator = (fl_allocator){.allocate = allocate, .release = release};
    allocations = 0;
    fl_loader *loader = make_loader(dataset, &options);
    assert_int_equal(fl_loader_column_count(loader), 2);
    assert_int_equal(fl_loader_column_bytes(loader, 0), 0);
    fl_iterator *iterator = make_iterator(loader);
    fl_batch *batch = next_batch(iterator);
    assert_true(allocations >= 2);
    fl_iterator_release(iterator);
    fl_loader_release(loader);
    fl_dataset_release(dataset);
    return batch;
}

static void test_padded(void **state) {
    fl_batch *batch = only_batch(
        "Padded", "{\"value\": -2, \"multiple\": 3, \"side\": \"left\", \"mask\": \"m\"}");
    fl_array values = column_of(batch, "x"), mask = column_of(batch, "m");
    assert_memory_equal(values.shape, ((int64_t[]){ROWS, 3, 2}), 3 * sizeof(int64_t));
    assert_int_equal(mask.ndim, 2);
    for (int i = 0; i < ROWS * 3 * 2; i++) {
        int row = i / 6;
        bool is_real = i / 2 % 3 >= 3 - row % 3;
        assert_int_equal(((int16_t *)values.data)[i], is_real ? row : PADDING);
        assert_int_equal(((bool *)mask.data)[i / 2], is_real);
    }
    fl_batch_release(batch);
}

/* Neighbouring rows share a cache line, and different threads write them. Each iteration is
 * abandoned while later batches are being written. */
static void test_large_batches(void **state) {
    enum { LENGTH = 180001, BATCH_SIZE = 3 };
    fl_dataset *dataset = uneven_rows();
    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = BATCH_SIZE;
    options.threads = 3;
    options.collate = &(fl_collation){"x", "Padded", "{\"value\": -2, \"multiple\": 180001}"};
    options.collate_count = 1;
    fl_loader *loader = make_loader(dataset, &options);
    for (int round = 0; round < 4; round++) {
        fl_iterator *iterator = make_iterator(loader);
        fl_batch *batch = next_batch(iterator);
        fl_iterator_release(iterator);
        fl_array values = column_of(batch, "x");
        assert_int_equal(values.size, sizeof(int16_t[BATCH_SIZE][LENGTH][2]));
        int wrong = 0;
        for (int i = 0; i < BATCH_SIZE * LENGTH * 2; i++) {
            int row = i / 2 / LENGTH;
            wrong += ((int16_t *)values.data)[i] != (i / 2 % LENGTH < row ? row : PADDING);
        }
        assert_int_equal(wrong, 0);
        fl_batch_release(batch);
    }
    fl_loader_release(loader);
    fl_dataset_release(dataset);
}

static void test_jagged(void **state) {
    fl_batch *batch = only_batch("Jagged", NULL);
    fl_array values = column_of(batch, "x"), offsets = column_of(batch, "x.offsets");
    const int16_t expected_values[] = {1, 1, 2, 2, 2, 2, 4, 4, 5, 5, 5, 5};
    const int64_t expected_offsets[] = {0, 0, 1, 3, 3, 4, 6, 6};
    assert_int_equal(fl_batch_rows(batch), ROWS);
    assert_int_equal(values.shape[0], 6);
    assert_int_equal(values.size, sizeof expected_values);
    assert_memory_equal(values.data, expected_values, sizeof expected_values);
    assert_int_equal(offsets.size, sizeof expected_offsets);
    assert_memory_equal(offsets.data, expected_offsets, sizeof expected_offsets);
    assert_false(fl_batch_value(batch, 0, 6, &values));

    fl_dataset *dataset = uneven_rows(), *wider;
    FAILS(fl_dataset_with_columns(dataset, batch, &wider, &last_error), FL_ERROR_ARGUMENT,
          "has 6 values for 7 rows");
    fl_dataset_release(dataset);
    fl_batch_release(batch);
}

static atomic_int living_results;

static void release_result(void *result) {
    living_results--;
    free(result);
}

static fl_status count_values(void *context, const fl_call *call, fl_error *error) {
    int64_t *count = malloc(sizeof *count);
    REQUIRE(count);
    *count = column_of(call->input, "x").shape[0];
    living_results++;
    REQUIRE(fl_batch_keep_object(call->output, count, release_result));
    return FL_OK;
}

/* Each iteration is abandoned while later batches are in every phase. */
static void test_collate_fn(void **state) {
    fl_dataset *dataset = uneven_rows();
    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = 1;
    options.collate = &(fl_collation){"x", "Jagged"};
    options.collate_count = 1;
    fl_callback callback = FL_CALLBACK_OPTIONS;
    callback.run = count_values;
    fl_loader *loader;
    OK(fl_loader_create_for_front(dataset, &options, &(fl_front_options){.collate_fn = &callback},
                                  &loader, &last_error));
    for (int pass = 0; pass < 100; pass++) {
        fl_iterator *iterator = make_iterator(loader);
        for (int row = 0; row <= pass % ROWS; row++) {
            fl_batch *result = next_batch(iterator);
            assert_int_equal(*(int64_t *)fl_batch_object(result), row % 3);
            fl_batch_release(result);
        }
        fl_iterator_release(iterator);
    }
    fl_loader_release(loader);
    fl_dataset_release(dataset);
    /* Closing does not wait long for a thread that the machine has held up. */
    while (living_results > 0)
        sched_yield();
}

static void test_mistakes(void **state) {
    fl_dataset *dataset = uneven_rows();
    fl_collation collations[] = {{"x", "Jagged"}, {"x", "Padded"}};
    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = 1;
    options.collate = collations;
    options.collate_count = 2;
    fl_loader *loader;
    FAILS(fl_loader_create(dataset, &options, &loader, &last_error), FL_ERROR_ARGUMENT, "twice");
    collations[1].collator = "Ragged";
    FAILS(fl_loader_create(dataset, &options, &loader, &last_error), FL_ERROR_ARGUMENT,
          "the collators are: Jagged Padded");
    fl_dataset_release(dataset);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_padded),   cmocka_unit_test(test_large_batches),
        cmocka_unit_test(test_jagged),   cmocka_unit_test(test_collate_fn),
        cmocka_unit_test(test_mistakes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

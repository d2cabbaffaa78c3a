/* Nested values: building them, reading them through the public API, and storing them as rows. */
#include <math.h>
#include <stdlib.h>

#include "base/input_limits.h"
#include "column/nested.h"
#include "support.h"

static const fl_type ragged = {FL_FLOAT32, 2, {FL_UNEVEN, FL_UNEVEN}, .may_be_nested = true};

static fl_item next_item(const fl_array *value, size_t *offset, fl_item_kind kind, int64_t count) {
    fl_item item;
    REQUIRE(fl_nested_next(value, offset, &item));
    assert_int_equal(item.kind, kind);
    assert_int_equal(item.count, count);
    return item;
}

static void add_message(fl_nested_builder *builder) {
    fl_open_item list = fl_nested_begin(builder, FL_ITEM_LIST);
    fl_open_item message = fl_nested_begin(builder, FL_ITEM_STRUCT);
    fl_nested_add_string(builder, FL_TEXT, fl_bytes_of("ids"));
    fl_nested_add_numbers(builder, FL_INT16, (int16_t[]){-3, 300}, 2);
    fl_nested_end(builder, message);
    fl_nested_add_null(builder);
    fl_nested_end(builder, list);
}

static void items_come_back_in_order(void **state) {
    fl_nested_builder builder = {0};
    add_message(&builder);
    fl_array value;
    OK(fl_nested_finish(&builder, &value, &last_error));
    size_t offset = 0;
    next_item(&value, &offset, FL_ITEM_LIST, 2);
    next_item(&value, &offset, FL_ITEM_STRUCT, 1);
    assert_memory_equal(next_item(&value, &offset, FL_ITEM_STRING, 3).data, "ids", 3);
    fl_item numbers = next_item(&value, &offset, FL_ITEM_NUMBERS, 2);
    double real;
    REQUIRE(fl_item_number(&numbers, 0, FL_FLOAT64, &real) && real == -3);
    assert_false(fl_item_number(&numbers, 1, FL_UINT8, &real));
    assert_false(fl_item_number(&numbers, 2, FL_FLOAT64, &real));
    next_item(&value, &offset, FL_ITEM_NULL, 0);
    assert_false(fl_nested_next(&value, &offset, &numbers));
    fl_nested_builder_free(&builder);
}

static void a_batch_takes_only_whole_values(void **state) {
    fl_nested_builder builder = {0};
    add_message(&builder);
    fl_array value;
    OK(fl_nested_finish(&builder, &value, &last_error));
    fl_batch *batch;
    OK(fl_batch_create(1, &batch, &last_error));
    OK(fl_batch_set_value(batch, "x", 0, &value, &last_error));
    while (value.size-- > 0)
        FAILS(fl_batch_set_value(batch, "x", 0, &value, &last_error), FL_ERROR_ARGUMENT,
              "not a nested value");
    fl_batch_release(batch);
    fl_nested_builder_free(&builder);
}

/* Stores two lists of these lengths, or no list if the first length is negative. */
static fl_status store_lists(fl_column *column, int64_t first, int64_t second) {
    fl_nested_builder builder = {0};
    fl_open_item outer = fl_nested_begin(&builder, FL_ITEM_LIST);
    if (first >= 0) {
        fl_nested_add_numbers(&builder, FL_INT64, (int64_t[]){1, 2, 3}, first);
        fl_open_item nulls = fl_nested_begin(&builder, FL_ITEM_LIST);
        for (int64_t i = 0; i < second; i++)
            fl_nested_add_null(&builder);
        fl_nested_end(&builder, nulls);
    }
    fl_nested_end(&builder, outer);
    fl_status status = fl_nested_store(&builder, (int64_t[]){0, 4}, column, 0, &last_error);
    fl_nested_builder_free(&builder);
    return status;
}

static void only_rectangular_rows_become_arrays(void **state) {
    fl_column column;
    OK(fl_column_init(&column, &ragged, 1, false, NULL, &last_error));
    OK(store_lists(&column, 2, 3));
    assert_int_equal(fl_column_get(&column, 0).dtype, FL_NESTED);
    OK(store_lists(&column, 2, 2));
    fl_array row = fl_column_get(&column, 0);
    const float *numbers = row.data;
    REQUIRE(row.dtype == FL_FLOAT32 && row.shape[0] == 2 && row.shape[1] == 2);
    REQUIRE(numbers[0] == 1 && numbers[1] == 2 && isnan(numbers[2]) && isnan(numbers[3]));
    OK(store_lists(&column, -1, 0));
    row = fl_column_get(&column, 0);
    REQUIRE(row.ndim == 2 && row.shape[0] == 0 && row.shape[1] == 4);
    column.type.may_be_nested = false;
    FAILS(store_lists(&column, 2, 3), FL_ERROR_DATA, "differ in length");
    fl_column_free(&column);
}

static void limits_apply_to_each_value(void **state) {
    setenv("FEEDLINE_MAX_NESTING", "1", 1);
    OK(fl_limits_read(&last_error));
    fl_nested_builder builder = {0};
    fl_array value;
    add_message(&builder);
    FAILS(fl_nested_finish(&builder, &value, &last_error), FL_ERROR_DATA, "FEEDLINE_MAX_NESTING");
    unsetenv("FEEDLINE_MAX_NESTING");
    setenv("FEEDLINE_MAX_ROW_BYTES", "20", 1);
    OK(fl_limits_read(&last_error));
    add_message(&builder);
    FAILS(fl_nested_finish(&builder, &value, &last_error), FL_ERROR_DATA, "FEEDLINE_MAX_ROW_BYTES");
    unsetenv("FEEDLINE_MAX_ROW_BYTES");
    OK(fl_limits_read(&last_error));
    add_message(&builder);
    OK(fl_nested_finish(&builder, &value, &last_error));
    assert_true(fl_nested_is_sound(&value));
    fl_nested_builder_free(&builder);
}

static fl_status read_all(const char *path) {
    fl_dataset *dataset;
    FL_TRY(open_by_name(path, &dataset));
    fl_iterator *iterator = NULL;
    fl_status status = fl_dataset_scan(dataset, 0, fl_min(fl_dataset_rows(dataset), 3), 3, NULL,
                                       &iterator, &last_error);
    fl_batch *batch = NULL;
    if (status == FL_OK)
        status = fl_iterator_next(iterator, -1, &batch, &last_error);
    fl_array row;
    for (int i = 0; batch && i < fl_batch_column_count(batch); i++)
        for (int64_t slot = 0; fl_batch_value(batch, i, slot, &row); slot++)
            REQUIRE(row.dtype != FL_NESTED || !row.data || fl_nested_is_sound(&row));
    fl_batch_release(batch);
    fl_iterator_release(iterator);
    fl_dataset_release(dataset);
    return status;
}

static void a_damaged_file_gives_an_error_or_whole_values(void **state) {
    OK(read_all(SAMPLES "nested.parquet"));
    fl_vector file = {0};
    read_file(SAMPLES "nested.parquet", &file);
    make_scratch();
    const char *path = scratch_path("damaged.parquet");
    fl_random random = seeded_random();
    int failures = 0;
    for (int trial = 0; trial < 200; trial++) {
        uint8_t *byte = (uint8_t *)file.data + fl_random_below(&random, (int64_t)file.size);
        uint8_t before = *byte;
        *byte ^= (uint8_t)(1 << fl_random_below(&random, 4));
        write_file(path, file.data, file.size);
        failures += read_all(path) != FL_OK;
        *byte = before;
    }
    assert_in_range(failures, 1, 199);
    fl_vector_free(&file);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(items_come_back_in_order),
        cmocka_unit_test(a_batch_takes_only_whole_values),
        cmocka_unit_test(only_rectangular_rows_become_arrays),
        cmocka_unit_test_teardown(a_damaged_file_gives_an_error_or_whole_values, remove_scratch),
        cmocka_unit_test(limits_apply_to_each_value),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

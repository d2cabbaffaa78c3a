/* Item logs, and the rows that are kept in them. */
#include "support.h"

#include <stdlib.h>
#include <unistd.h>

#include "feedline_front.h"
#include "table/kept_rows.h"

enum { ITEMS = 6, LONGEST_ROW = 20000 };
static const fl_item_log_name name = {.key = {{1, 2}}};
static const fl_type bytes_type = {.dtype = FL_BYTES};

static void write_label(const void *context, fl_vector *label) { fl_vector_print(label, "test"); }

static fl_item_log *open_log(void) {
    fl_item_log *log = fl_item_log_open(name, ITEMS, (fl_item_log_labeller){write_label});
    REQUIRE(log);
    fl_item_log_refresh(log);
    return log;
}

static int use_new_folder(void **state) { return setenv("FEEDLINE_CACHE_DIR", make_scratch(), 1); }

/* Every row's bytes are its own, and the second row of an item is large. */
static fl_array value_of(fl_kept_row row) {
    static uint8_t bytes[LONGEST_ROW];
    memset(bytes, (int)(row.item * ITEMS + row.part), sizeof bytes);
    return (fl_array){FL_BYTES, .data = bytes, .size = row.part == 1 ? LONGEST_ROW : 9};
}

/* Item n has n rows. */
static void draft_items(fl_item_draft *draft) {
    fl_schema schema = {0};
    fl_column column, *columns = &column;
    OK(fl_schema_add(&schema, "bytes", &bytes_type, &last_error));
    OK(fl_column_init(&column, &bytes_type, ITEMS, false, NULL, &last_error));
    for (int64_t item = 0; item < ITEMS; item++) {
        for (int64_t part = 0; part < item; part++) {
            fl_array value = value_of((fl_kept_row){item, part});
            OK(fl_column_set(&column, part, &value, &last_error));
        }
        OK(fl_kept_rows_write(draft, name.key, item, &schema, &columns, (fl_span){0, item},
                              &last_error));
    }
    fl_column_free(&column);
    fl_schema_free(&schema);
}

/* Returns how many rows could be read. Each of those must be right. */
static int count_readable(const fl_item_log *log, const fl_item_draft *draft) {
    fl_schema schema = {0};
    fl_column column, *columns = &column;
    OK(fl_schema_add(&schema, "bytes", &bytes_type, &last_error));
    OK(fl_column_init(&column, &bytes_type, 1, false, NULL, &last_error));
    fl_kept_reader reader = {name.key, &schema, fl_item_log_open_data(log), draft};
    int count = 0;
    for (fl_kept_row row = {0}; row.item < ITEMS; row.item++) {
        fl_item_place place;
        REQUIRE(fl_item_log_find(log, row.item, &place) && place.count == row.item);
        for (row.part = 0; row.part <= row.item; row.part++) {
            if (fl_kept_rows_read(&reader, row, place, &columns, 0, &last_error) == FL_DECLINED)
                continue;
            fl_array got = fl_column_get(&column, 0), wanted = value_of(row);
            REQUIRE(got.size == wanted.size && memcmp(got.data, wanted.data, got.size) == 0);
            count++;
        }
    }
    close(reader.file);
    fl_vector_free(&reader.scratch);
    fl_column_free(&column);
    fl_schema_free(&schema);
    return count;
}

static void items_have_any_number_of_rows_and_damage_costs_one(void **state) {
    enum { ROWS = ITEMS * (ITEMS - 1) / 2 };
    fl_item_log *writer = open_log();
    fl_item_draft draft = {0};
    draft_items(&draft);
    OK(fl_item_log_append(writer, &draft, &last_error));
    fl_item_log *log = open_log();
    assert_int_equal(count_readable(log, NULL), ROWS);
    fl_random random = seeded_random();
    for (int i = 0; i < 300; i++) {
        /* Half of the damage falls on the last item's links and small rows. */
        int64_t size = (int64_t)draft.bytes.size;
        int64_t back = 1 + fl_random_below(&random, i % 2 ? size : 200);
        uint8_t *byte = (uint8_t *)draft.bytes.data + size - back, before = *byte;
        *byte ^= (uint8_t)(1 << fl_random_below(&random, 8));
        assert_in_range(count_readable(log, &draft), ROWS - 1, ROWS);
        *byte = before;
    }
    fl_item_draft_free(&draft);
    fl_item_log_close(log);
    fl_item_log_close(writer);
}

static void a_claim_stops_at_another_and_is_free_once_released(void **state) {
    fl_item_log *log = open_log();
    fl_span middle = {2, 2}, all = {0, ITEMS}, inside = {3, 3};
    int first, second, third;
    assert_true(fl_item_log_claim(log, &middle, &first));
    assert_true(fl_item_log_claim(log, &all, &second));
    assert_int_equal(all.length, 2);
    assert_false(fl_item_log_claim(log, &inside, &third));
    assert_int_equal(inside.start + inside.length, 4);
    fl_item_log_release(first);
    assert_true(fl_item_log_claim(log, &inside, &third));
    fl_item_log_release(second);
    fl_item_log_release(third);
    fl_item_log_close(log);
}

static void the_first_reservation_holds_until_it_is_released(void **state) {
    fl_item_log *log = open_log(), *other = open_log();
    const int64_t items[] = {4, 0, 2, 5};
    int first = fl_item_log_reserve(log, 7, items, 3);
    /* This log has not yet seen the first reservation, so it tries for all its items. */
    int second = fl_item_log_reserve(other, 9, items + 1, 3);
    fl_item_log_refresh(log);
    assert_int_equal(fl_item_log_count_reserved(log, 7, items, 4), 1);
    assert_int_equal(fl_item_log_count_reserved(other, 9, items, 4), 3);
    fl_item_log_release(first);
    assert_int_equal(fl_item_log_count_reserved(other, 9, items, 4), 0);
    int third = fl_item_log_reserve(other, 11, items, 4);
    assert_int_equal(fl_item_log_count_reserved(other, 7, items, 4), 4);
    assert_int_equal(fl_item_log_count(other), 0);
    fl_item_log_release(second);
    fl_item_log_release(third);
    fl_item_log_close(log);
    fl_item_log_close(other);
}

static uint64_t hash_shuffled(fl_dataset *dataset) {
    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = 4;
    options.shuffle = FL_SHUFFLE_GLOBAL;
    fl_loader *loader = make_loader(dataset, &options);
    uint64_t hash = hash_epoch(loader);
    fl_loader_release(loader);
    return hash;
}

static void kept_rows_are_a_caches_even_after_the_folder_is_cleared(void **state) {
    fl_dataset *images = training_images(make_image_folder(18)), *cached;
    OK(fl_dataset_cache(images, FL_AUTO, NULL, &cached, &last_error));
    uint64_t expected = hash_shuffled(cached);
    for (int materializes = 0; materializes < 2; materializes++) {
        fl_dataset *kept;
        fl_keep_options options = {.key = "v1", .materializes = materializes};
        OK(fl_dataset_keep(images, &options, &kept, &last_error));
        for (int epoch = 0; epoch < 2; epoch++) {
            assert_int_equal(hash_shuffled(kept), expected);
            assert_int_equal(hash_shuffled(kept), expected);
            fl_cache_survey_options clearing = FL_CACHE_SURVEY_OPTIONS;
            clearing.clear = true;
            char *json;
            OK(fl_cache_survey(&clearing, &json, &last_error));
            assert_non_null(strstr(json, "\"v1\""));
            fl_free(json);
        }
        fl_dataset_release(kept);
    }
    fl_dataset_release(cached);
    fl_dataset_release(images);
}

static void loaders_that_wait_for_each_other_can_be_dropped(void **state) {
    fl_dataset *images = training_images(make_image_folder(40)), *cached, *kept;
    OK(fl_dataset_cache(images, FL_AUTO, NULL, &cached, &last_error));
    OK(fl_dataset_keep(images, &(fl_keep_options){.key = "v1"}, &kept, &last_error));
    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = 4;
    options.shuffle = FL_SHUFFLE_GLOBAL;
    fl_loader *loaders[4];
    fl_iterator *iterators[4];
    for (int i = 0; i < 4; i++) {
        loaders[i] = make_loader(kept, &options);
        OK(fl_loader_iterate(loaders[i], &iterators[i], &last_error));
    }
    for (int i = 3; i >= 0; i--) {
        if (i == 0)
            assert_int_equal(hash_shuffled(kept), hash_shuffled(cached));
        fl_iterator_release(iterators[i]);
        fl_loader_release(loaders[i]);
    }
    fl_dataset_release(kept);
    fl_dataset_release(cached);
    fl_dataset_release(images);
}

int main(void) {
#define TEST(function) cmocka_unit_test_setup_teardown(function, use_new_folder, remove_scratch)
    const struct CMUnitTest tests[] = {
        TEST(items_have_any_number_of_rows_and_damage_costs_one),
        TEST(a_claim_stops_at_another_and_is_free_once_released),
        TEST(the_first_reservation_holds_until_it_is_released),
        TEST(loaders_that_wait_for_each_other_can_be_dropped),
        TEST(kept_rows_are_a_caches_even_after_the_folder_is_cleared),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

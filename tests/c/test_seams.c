/* The engine against stand-ins for its store, its source and its allocator. */
#include <unistd.h>

#include "base/clock.h"
#include "doubles.h"
#include "loader/loader.h"
#include "support.h"

/* Static, because a read that a test leaves stuck outlives it. */
static test_store store;

static int reset_store(void **state) {
    test_store_init(&store);
    return 0;
}

static void await_at_least(atomic_long *counter, long wanted) {
    for (int64_t deadline = fl_now() + 20 * FL_SECOND; atomic_load(counter) < wanted; usleep(1000))
        assert_true(fl_now() < deadline);
}

static void a_slow_store_has_many_reads_in_flight(void **state) {
    store.delay_us = 30000;
    fl_dataset *dataset = test_dataset(&store, (test_rows){.count = 300});
    fl_loader_options options = id_options(4, FL_SHUFFLE_GLOBAL);
    fl_loader *loader = make_loader(dataset, &options);
    fl_vector ids = {0};
    collect(loader, "id", INT64_MAX, &ids);
    assert_each_once(&ids, 300);
    assert_in_range(atomic_load(&store.most_in_flight), 16, 32);
    assert_bottleneck(loader, "storage");
    fl_vector_free(&ids);
    fl_loader_release(loader);
    fl_dataset_release(dataset);
}

static void prefetch_crosses_the_end_of_an_epoch(void **state) {
    fl_dataset *dataset = test_dataset(&store, (test_rows){.count = 40});
    fl_loader_options options = id_options(10, FL_SHUFFLE_GLOBAL);
    options.prefetch = 3;
    fl_loader *loader = make_loader(dataset, &options);
    hash_epoch(loader);
    await_at_least(&store.reads, 70);

    /* What was prefetched is used, so no read is needed. */
    atomic_store(&store.stuck, true);
    OK(fl_loader_set_epoch(loader, 1, &last_error));
    fl_vector ids = {0};
    collect(loader, "id", 3, &ids);
    assert_int_equal(atomic_load(&store.reads), 70);
    atomic_store(&store.stuck, false);
    fl_vector_free(&ids);
    fl_loader_release(loader);
    fl_dataset_release(dataset);
}

static void an_abandoned_iterator_frees_its_work(void **state) {
    store.delay_us = 20000;
    fl_dataset *dataset = test_dataset(&store, (test_rows){.count = 10000});
    fl_loader_options options = id_options(50, FL_SHUFFLE_NONE);
    fl_loader *loader = make_loader(dataset, &options);
    fl_vector ids = {0};
    collect(loader, "id", 1, &ids);
    for (int64_t deadline = fl_now() + 20 * FL_SECOND;
         fl_engine_describe(loader->engine).memory > 0; usleep(1000))
        assert_true(fl_now() < deadline);
    assert_true(atomic_load(&store.cancellations) > 0);
    assert_true(atomic_load(&store.reads) < 250);
    fl_vector_free(&ids);
    fl_loader_release(loader);
    fl_dataset_release(dataset);
}

static void unreachable_storage_is_never_replaced(void **state) {
    atomic_store(&store.bad_read, 5);
    fl_dataset *dataset = test_dataset(&store, (test_rows){.count = 64});
    fl_loader_options options = id_options(64, FL_SHUFFLE_NONE);
    options.replace_bad_rows = true;
    options.prefetch = 1;
    fl_loader *loader = make_loader(dataset, &options);
    fl_iterator *iterator = make_iterator(loader);
    fl_batch *batch;
    FAILS(fl_iterator_next(iterator, -1, &batch, &last_error), FL_ERROR_IO, "unreachable");
    assert_int_equal(fl_loader_epoch(loader), 0);

    /* The store is back, and the same batch is tried again. */
    batch = next_batch(iterator);
    assert_int_equal(((int64_t *)column_of(batch, "id").data)[63], 63);
    fl_batch_release(batch);
    fl_iterator_release(iterator);
    fl_loader_release(loader);
    fl_dataset_release(dataset);
}

static void each_rank_reads_only_its_own_blocks_once(void **state) {
    enum { ROWS = 20000, BLOCK = 50, RANKS = 4 };
    fl_dataset *dataset = test_dataset(&store, (test_rows){.count = ROWS, .block_rows = BLOCK});
    fl_vector ids = {0};
    for (int rank = 0; rank < RANKS; rank++) {
        fl_loader_options options = id_options(64, FL_SHUFFLE_AUTO);
        options.rank = rank;
        options.world_size = RANKS;
        fl_loader *loader = one_epoch(dataset, &options, &fl_system_allocator);
        assert_int_equal(loader->order.shuffle, FL_SHUFFLE_WINDOW);
        assert_false(fl_loader_next_warning(loader, &last_error));
        collect(loader, "id", INT64_MAX, &ids);
        fl_loader_release(loader);
    }
    assert_each_once(&ids, ROWS);
    assert_int_equal(atomic_load(&store.reads), ROWS / BLOCK);
    assert_int_equal(atomic_load(&store.expanded), ROWS / BLOCK);

    bool in_first_batch[ROWS / BLOCK] = {0};
    int blocks = 0;
    for (const int64_t *id = ids.data; id < (const int64_t *)ids.data + 64; id++) {
        blocks += !in_first_batch[*id / BLOCK];
        in_first_batch[*id / BLOCK] = true;
    }
    assert_true(blocks > 25);
    fl_vector_free(&ids);
    fl_dataset_release(dataset);
}

static void a_small_window_is_warned_about(void **state) {
    fl_dataset *dataset = test_dataset(
        &store, (test_rows){.count = 4000, .block_rows = 100, .claimed_bytes = 4 * FL_MIB});
    fl_loader_options options = id_options(8, FL_SHUFFLE_WINDOW);
    fl_loader *loader = make_loader(dataset, &options);
    assert_true(fl_loader_next_warning(loader, &last_error));
    assert_non_null(strstr(last_error.message, "only 2 of the data's 40 blocks"));
    fl_loader_release(loader);

    /* The warning advises a global shuffle, or smaller blocks. */
    fl_dataset *finer = test_dataset(
        &store, (test_rows){.count = 4000, .block_rows = 25, .claimed_bytes = 4 * FL_MIB});
    fl_loader_options global = id_options(8, FL_SHUFFLE_GLOBAL);
    fl_loader *remedies[] = {make_loader(dataset, &global), make_loader(finer, &options)};
    for (size_t i = 0; i < FL_COUNT(remedies); i++) {
        assert_false(fl_loader_next_warning(remedies[i], &last_error));
        fl_vector ids = {0};
        collect(remedies[i], "id", 1, &ids);
        fl_vector_free(&ids);
        fl_loader_release(remedies[i]);
    }
    fl_dataset_release(finer);
    fl_dataset_release(dataset);
}

/* Takes the rows in a scattered order. Wider rows stand for a dataset with more columns. */
static fl_loader *load_scattered(int64_t row_bytes) {
    enum { ROWS = 400 };
    int64_t order[ROWS];
    for (int64_t i = 0; i < ROWS; i++)
        order[i] = i * 337 % ROWS;
    fl_dataset *taken,
        *all = test_dataset(
            &store, (test_rows){.count = ROWS, .block_rows = 10, .claimed_bytes = row_bytes});
    OK(fl_dataset_take(all, order, ROWS, &taken, &last_error));
    fl_loader_options options = id_options(8, FL_SHUFFLE_WINDOW);
    fl_loader *loader = make_loader(taken, &options);
    fl_dataset_release(all);
    fl_dataset_release(taken);
    return loader;
}

static void a_state_may_need_the_columns_that_it_was_saved_with(void **state) {
    fl_loader *saver = load_scattered(8 * FL_MIB), *same = load_scattered(8 * FL_MIB);
    fl_loader *narrow = load_scattered(8);
    fl_vector ids = {0};
    collect(saver, "id", 3, &ids);
    char *json;
    OK(fl_loader_state(saver, -1, &json, &last_error));
    FAILS(fl_loader_restore(narrow, json, &last_error), FL_ERROR_ARGUMENT, "the same columns");
    OK(fl_loader_restore(same, json, &last_error));
    collect(same, "id", INT64_MAX, &ids);
    assert_each_once(&ids, 400);
    fl_free(json);
    fl_vector_free(&ids);
    fl_loader_release(saver);
    fl_loader_release(same);
    fl_loader_release(narrow);
}

static fl_dataset *two_sources(int64_t bad_every) {
    fl_dataset *parts[] = {
        test_dataset(&store, (test_rows){.count = 300, .bad_every = bad_every}),
        test_dataset(
            &store,
            (test_rows){.first = 300, .count = 700, .block_rows = 32, .bad_every = bad_every}),
    };
    fl_dataset *both;
    OK(fl_concat(parts, 2, &both, &last_error));
    fl_dataset_release(parts[0]);
    fl_dataset_release(parts[1]);
    return both;
}

static void two_sources_share_batches_and_resume_elsewhere(void **state) {
    fl_dataset *dataset = two_sources(0), *halves[2], *rejoined;
    OK(fl_dataset_split(dataset, 0.3, 1, halves, &last_error));
    OK(fl_concat(halves, 2, &rejoined, &last_error));
    for (fl_shuffle shuffle = FL_SHUFFLE_NONE; shuffle <= FL_SHUFFLE_LOCAL; shuffle++) {
        fl_vector ids = {0};
        char *saved = NULL;
        for (int world = 2; world <= 3; world++) {
            char *resumed = saved;
            for (int rank = 0; rank < world; rank++) {
                fl_loader_options options = id_options(world * 7, shuffle);
                options.columns = (fl_names){0};
                options.rank = rank;
                options.world_size = world;
                fl_loader *loader = make_loader(rejoined, &options);
                if (resumed)
                    OK(fl_loader_restore(loader, resumed, &last_error));
                collect(loader, rank % 2 ? "twin" : "id", resumed ? INT64_MAX : 9, &ids);
                if (!saved)
                    OK(fl_loader_state(loader, FL_AUTO, &saved, &last_error));
                fl_loader_release(loader);
            }
        }
        assert_each_once(&ids, 1000);
        fl_free(saved);
        fl_vector_free(&ids);
    }
    fl_dataset_release(rejoined);
    fl_dataset_release(halves[0]);
    fl_dataset_release(halves[1]);
    fl_dataset_release(dataset);
}

static void a_bad_row_in_a_block_spares_its_neighbours(void **state) {
    fl_dataset *dataset = two_sources(10);
    fl_loader_options options = id_options(100, FL_SHUFFLE_NONE);
    options.replace_bad_rows = true;
    options.max_errors = 100;
    fl_loader *loader = make_loader(dataset, &options);
    fl_vector ids = {0};
    collect(loader, "id", INT64_MAX, &ids);
    assert_int_equal(FL_VECTOR_COUNT(&ids, int64_t), 1000);
    for (int64_t row = 0; row < 1000; row++) {
        int64_t id = ((const int64_t *)ids.data)[row];
        assert_true(row % 10 == 0 ? id % 10 != 0 : id == row);
    }
    assert_int_equal(statistic(loader, "rows_replaced"), 100);
    fl_vector_free(&ids);
    fl_loader_release(loader);
    fl_dataset_release(dataset);
}

typedef struct ledger {
    atomic_long calls, live_bytes, peak_bytes;
    long first_failure, last_failure;
} ledger;

static void *counted_allocate(void *context, size_t size) {
    ledger *counts = context;
    long call = atomic_fetch_add(&counts->calls, 1) + 1;
    if (call >= counts->first_failure && call <= counts->last_failure)
        return NULL;
    long live = atomic_fetch_add(&counts->live_bytes, (long)size) + (long)size;
    long peak = atomic_load(&counts->peak_bytes);
    while (peak < live && !atomic_compare_exchange_weak(&counts->peak_bytes, &peak, live))
        continue;
    return fl_system_allocator.allocate(NULL, size);
}

static void counted_release(void *context, void *data, size_t size) {
    atomic_fetch_sub(&((ledger *)context)->live_bytes, (long)size);
    fl_system_allocator.release(NULL, data, size);
}

static fl_status run_counted(fl_dataset *dataset, const fl_loader_options *options, ledger *counts,
                             uint64_t *hash) {
    fl_allocator allocator = {counts, counted_allocate, counted_release};
    fl_loader *loader = one_epoch(dataset, options, &allocator);
    fl_status status = try_hash_epoch(loader, hash);
    fl_loader_release(loader);
    assert_int_equal(atomic_load(&counts->live_bytes), 0);
    return status;
}

static void any_failed_allocation_gives_the_same_batches_or_an_error(void **state) {
    fl_dataset *dataset = training_images(make_image_folder(6));
    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = 3;
    ledger clean = {0};
    uint64_t expected, hash;
    OK(run_counted(dataset, &options, &clean, &expected));
    int errors = 0;
    for (long call = 1; call <= atomic_load(&clean.calls); call++) {
        OK(run_counted(dataset, &options, &(ledger){.first_failure = call, .last_failure = call},
                       &hash));
        assert_int_equal(hash, expected);
        ledger exhausted = {.first_failure = call, .last_failure = LONG_MAX};
        fl_status status = run_counted(dataset, &options, &exhausted, &hash);
        assert_true(status == FL_OK ? hash == expected : status == FL_ERROR_MEMORY);
        errors += status != FL_OK;
    }
    assert_true(errors > 0);
    fl_dataset_release(dataset);
}

static void the_memory_limit_holds_and_changes_no_batch(void **state) {
    const char *folder = make_image_folder(40);
    for (int i = 0; i < 8; i++) {
        fl_vector bytes = {0};
        encode_jpeg(&bytes, 640, 480, 0x22, true, (uint64_t)i);
        write_file(scratch_path("class0/large%d.jpg", i), bytes.data, bytes.size);
        fl_vector_free(&bytes);
    }
    fl_dataset *dataset = training_images(folder);
    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = 4;
    options.threads = 8;
    ledger roomy = {0}, tight = {0};
    uint64_t expected, hash;
    OK(run_counted(dataset, &options, &roomy, &expected));
    options.memory_limit = 1800 * FL_KIB;
    OK(run_counted(dataset, &options, &tight, &hash));
    assert_int_equal(hash, expected);
    assert_true(atomic_load(&tight.peak_bytes) <=
                options.memory_limit + 64 * FL_KIB); /* a batch is out */

    add_image_step(&dataset, "Cast", "{\"dtype\": \"float64\"}");
    options.batch_size = 48;
    fl_loader *loader;
    FAILS(fl_loader_create(dataset, &options, &loader, &last_error), FL_ERROR_ARGUMENT,
          "memory_limit");
    fl_dataset_release(dataset);
}

/* Last, because the threads that it leaves behind end in their own time. */
static void a_stuck_read_cannot_hang_closing(void **state) {
    atomic_store(&store.stuck, true);
    fl_dataset *dataset = test_dataset(&store, (test_rows){.count = 100, .block_rows = 10});
    fl_loader_options options = id_options(10, FL_SHUFFLE_NONE);
    fl_loader *loader = make_loader(dataset, &options);
    fl_iterator *iterator = make_iterator(loader);
    fl_batch *batch;
    assert_int_equal(fl_iterator_next(iterator, 20, &batch, &last_error), FL_PENDING);
    await_at_least(&store.in_flight, 1);
    fl_iterator_release(iterator);
    fl_loader_release(loader);

    assert_true(atomic_load(&dataset->references) > 0);
    atomic_store(&store.stuck, false);
    for (int64_t deadline = fl_now() + 20 * FL_SECOND; atomic_load(&dataset->references) > 0;
         usleep(1000))
        assert_true(fl_now() < deadline);
    fl_dataset_release(dataset);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_slow_store_has_many_reads_in_flight, reset_store),
        cmocka_unit_test_setup(prefetch_crosses_the_end_of_an_epoch, reset_store),
        cmocka_unit_test_setup(an_abandoned_iterator_frees_its_work, reset_store),
        cmocka_unit_test_setup(unreachable_storage_is_never_replaced, reset_store),
        cmocka_unit_test_setup(each_rank_reads_only_its_own_blocks_once, reset_store),
        cmocka_unit_test_setup(a_small_window_is_warned_about, reset_store),
        cmocka_unit_test_setup(a_state_may_need_the_columns_that_it_was_saved_with, reset_store),
        cmocka_unit_test_setup(two_sources_share_batches_and_resume_elsewhere, reset_store),
        cmocka_unit_test_setup(a_bad_row_in_a_block_spares_its_neighbours, reset_store),
        cmocka_unit_test(any_failed_allocation_gives_the_same_batches_or_an_error),
        cmocka_unit_test(the_memory_limit_holds_and_changes_no_batch),
        cmocka_unit_test_setup(a_stuck_read_cannot_hang_closing, reset_store),
    };
    return cmocka_run_group_tests(tests, NULL, remove_scratch);
}

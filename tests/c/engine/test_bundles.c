/* Bundles of rows and series of reads. Both go by measured times, so the clock here is a fake:
 * while it stands still every row and read is quick, and while it leaps they are slow. */
#include <stdio.h>
#include <unistd.h>

#include "base/threads/cancel_scope.h"
#include "doubles.h"
#include "loader/loader.h"
#include "support.h"

typedef enum pace { STILL, LEAPING, ERRATIC } pace;

static _Atomic pace clock_pace;
/* It is so far ahead of the real clock that no wait times out. */
static _Atomic int64_t fake_time = FL_SECOND * 1000 * 1000 * 1000;
static atomic_long clock_readings, locks_taken;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
int __real_clock_gettime(clockid_t clock, struct timespec *out);
int __wrap_clock_gettime(clockid_t clock, struct timespec *out);
int __real_pthread_mutex_lock(pthread_mutex_t *mutex);
int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex);

int __wrap_clock_gettime(clockid_t clock, struct timespec *out) {
    if (clock != CLOCK_MONOTONIC)
        return __real_clock_gettime(clock, out);
    bool leaps = clock_pace == LEAPING ||
                 (clock_pace == ERRATIC && fl_hash(0, (uint64_t)clock_readings++) % 100 == 0);
    int64_t now = leaps ? fake_time += 6 * FL_MILLISECOND : fake_time;
    *out = (struct timespec){now / FL_SECOND, now % FL_SECOND};
    return 0;
}

/* The count is relaxed, so that it hides no race from ThreadSanitizer. */
int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex) {
    atomic_fetch_add_explicit(&locks_taken, 1, memory_order_relaxed);
    return __real_pthread_mutex_lock(mutex);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

/* ---- Images */

enum { FILES = 96, BATCH_SIZE = 128 };

static fl_dataset *tiny_images(int64_t rows) {
    const char *folder = make_scratch();
    for (int i = 0; i < FILES; i++) {
        fl_vector bytes = {0};
        encode_jpeg(&bytes, 16, 16, 0x22, false, (uint64_t)i);
        write_file(scratch_path("class/%02d.jpg", i), bytes.data, bytes.size);
        fl_vector_free(&bytes);
    }
    int64_t ids[16 * BATCH_SIZE];
    for (int64_t i = 0; i < rows; i++)
        ids[i] = i % FILES;
    fl_dataset *files = training_images(folder), *repeated;
    OK(fl_dataset_take(files, ids, rows, &repeated, &last_error));
    fl_dataset_release(files);
    return repeated;
}

static fl_loader_options two_threads(void) {
    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = BATCH_SIZE;
    options.threads = options.prefetch = 2;
    return options;
}

static long locks_for_each_row(fl_dataset *dataset, pace chosen) {
    clock_pace = chosen;
    fl_loader_options options = two_threads();
    fl_loader *loader = make_loader(dataset, &options);
    fl_iterator *iterator = make_iterator(loader);
    /* The first two batches are cut before any row has been timed. */
    for (int i = 0; i < 2; i++)
        fl_batch_release(next_batch(iterator));
    long before = locks_taken, rows = 0;
    for (fl_batch *batch; (batch = next_batch(iterator)); rows += BATCH_SIZE)
        fl_batch_release(batch);
    long taken = locks_taken - before;
    fl_iterator_release(iterator);
    fl_loader_release(loader);
    REQUIRE(rows > 0);
    return taken / rows;
}

static void quick_rows_share_their_locking(void **state) {
    fl_dataset *dataset = tiny_images(8L * BATCH_SIZE);
    assert_in_range(locks_for_each_row(dataset, STILL), 0, 3);
    assert_true(locks_for_each_row(dataset, LEAPING) >= 8);
    fl_dataset_release(dataset);
}

static void the_clock_changes_no_batch_and_no_count(void **state) {
    fl_dataset *dataset = tiny_images(5L * BATCH_SIZE);
    assert_int_equal(unlink(scratch_path("class/40.jpg")), 0);
    fl_vector bytes = {0};
    read_file(scratch_path("class/41.jpg"), &bytes);
    write_file(scratch_path("class/41.jpg"), memset(bytes.data, 0, bytes.size), bytes.size);
    fl_vector_free(&bytes);
    fl_loader_options options = two_threads();
    options.replace_bad_rows = true;
    options.max_errors = INT32_MAX;
    int64_t results[ERRATIC + 1][3];
    for (pace chosen = STILL; chosen <= ERRATIC; chosen++) {
        clock_pace = chosen;
        fl_loader *loader = make_loader(dataset, &options);
        results[chosen][0] = (int64_t)hash_epoch(loader);
        results[chosen][1] = statistic(loader, "bytes_read");
        results[chosen][2] = statistic(loader, "rows_replaced");
        assert_memory_equal(results[chosen], results[STILL], sizeof *results);
        fl_loader_release(loader);
    }
    assert_true(results[STILL][2] >= 12);
    fl_dataset_release(dataset);
}

/* ---- A store that makes blocking reads, as the local one does */

enum { READERS = 32, ROWS_IN_BUNDLE = 16, ROWS_IN_BATCH = 256, FIRST_ROW_TO_WAIT = 512 };

static test_store store;
static void (*on_late_row)(int64_t row);
static pthread_t readers[FIRST_ROW_TO_WAIT];

static fl_status read_row(fl_store *base, fl_object object, int64_t offset, void *data, size_t size,
                          fl_error *error) {
    int64_t row = offset / 8;
    memcpy(data, &row, size);
    if (row < FIRST_ROW_TO_WAIT)
        readers[row] = pthread_self();
    else
        on_late_row(row);
    return fl_check_wanted(error);
}

/* A batch has 16 bundles, which are too few to use all the readers. */
static fl_loader *loader_of_rows(test_rows rows) {
    static const fl_store_class class = {.read = read_row};
    clock_pace = STILL;
    test_store_init(&store);
    store.base.class = &class;
    fl_dataset *dataset = test_dataset(&store, rows);
    fl_loader_options options = id_options(ROWS_IN_BATCH, FL_SHUFFLE_NONE);
    options.threads = options.prefetch = 1;
    fl_loader *loader = one_epoch(dataset, &options, &fl_system_allocator);
    fl_dataset_release(dataset);
    return loader;
}

/* A bundle's first read is slow. The others end only once every reader has one of them. */
static void need_all_readers(int64_t row) {
    if (row % ROWS_IN_BUNDLE == 0) {
        fake_time += FL_MILLISECOND;
        return;
    }
    store.in_flight++;
    for (int naps = 0; store.in_flight < READERS && naps < 20000 && !store.stuck; naps++)
        usleep(1000);
    if (store.in_flight < READERS)
        store.stuck = true;
}

static void quick_reads_share_a_thread_until_one_is_slow(void **state) {
    on_late_row = need_all_readers;
    fl_loader *loader = loader_of_rows((test_rows){.count = 3L * ROWS_IN_BATCH});
    fl_vector ids = {0};
    collect(loader, "id", INT64_MAX, &ids);
    assert_each_once(&ids, 3L * ROWS_IN_BATCH);
    for (int row = ROWS_IN_BATCH; row < FIRST_ROW_TO_WAIT; row++)
        assert_true(pthread_equal(readers[row], readers[row - row % ROWS_IN_BUNDLE]));
    assert_false(store.stuck);
    fl_vector_free(&ids);
    fl_loader_release(loader);
}

static void wait_for_cancellation(int64_t row) {
    if (row != FIRST_ROW_TO_WAIT + 5)
        return;
    for (store.in_flight++; fl_check_wanted(NULL) == FL_OK;)
        usleep(1000);
    store.cancellations++;
}

static void a_read_that_hangs_in_a_series_is_named_and_cancelled(void **state) {
    on_late_row = wait_for_cancellation;
    fl_loader *loader = loader_of_rows((test_rows){.count = 3L * ROWS_IN_BATCH});
    fl_iterator *iterator = make_iterator(loader);
    for (int i = 0; i < 2; i++)
        fl_batch_release(next_batch(iterator));
    char expected[64];
    snprintf(expected, sizeof expected, "storage to deliver %p", (void *)&store);
    for (bool is_named = false; !is_named || store.in_flight == 0; usleep(1000)) {
        fl_vector text = {0};
        fl_engine_explain_wait(loader->engine, &text);
        is_named = strstr(text.data, expected);
        fl_vector_free(&text);
    }
    fl_iterator_release(iterator);
    fl_loader_release(loader);
    assert_int_equal(store.cancellations, 1);
}

static void do_nothing(int64_t row) {}

static void a_bad_row_in_a_bundle_is_named(void **state) {
    on_late_row = do_nothing;
    fl_loader *loader = loader_of_rows((test_rows){.first = 1, .count = 1000, .bad_every = 300});
    uint64_t hash;
    FAILS(try_hash_epoch(loader, &hash), FL_ERROR_DATA, "row 299: id 300 is bad");
    assert_int_equal(last_error.row, 299);
    fl_loader_release(loader);
}

/* ---- The stash */

static void a_stash_reuses_memory_without_a_lock_and_returns_it_all(void **state) {
    fl_budget *budget;
    OK(fl_budget_create(FL_MIB, &fl_system_allocator, &budget, &last_error));
    fl_stash stash;
    fl_budget_open_stash(budget, 8 * FL_KIB, &stash);
    long before = 0;
    for (int round = 0; round < 3; round++) {
        before = round == 1 ? locks_taken : before;
        fl_buffer *small;
        OK(fl_buffer_create(budget, 1000, &small, &last_error));
        OK(fl_budget_charge(budget, 3000, &last_error));
        fl_budget_refund(budget, 3000);
        fl_buffer_release(small);
    }
    assert_int_equal(locks_taken, before);
    int64_t stashed = fl_budget_used(budget);
    assert_in_range(stashed, 4000, 8 * FL_KIB);

    /* One buffer is too large to keep, and the other has stopped counting. */
    fl_buffer *large, *handed_over;
    OK(fl_buffer_create(budget, 8 * FL_KIB, &large, &last_error));
    OK(fl_buffer_create(budget, 100, &handed_over, &last_error));
    fl_buffer_hand_over(handed_over);
    fl_buffer_release(large);
    fl_buffer_release(handed_over);
    fl_budget_close_stash(&stash);
    assert_int_equal(fl_budget_used(budget), 0);
    fl_budget_release(budget);
}

/* Uses four buffers of 10 KiB at once, as a bundle might. Returns the times that it locked. */
static long use_parked_stash(fl_budget *budget, int64_t room) {
    long before = locks_taken;
    fl_stash stash;
    fl_budget_resume_stash(budget, room, &stash);
    fl_buffer *buffers[4];
    for (int i = 0; i < 4; i++)
        OK(fl_buffer_create(budget, 10 * FL_KIB, &buffers[i], &last_error));
    for (int i = 0; i < 4; i++)
        fl_buffer_release(buffers[i]);
    fl_budget_park_stash(&stash);
    return locks_taken - before;
}

static void a_parked_stash_is_reused_whole_and_never_stands_in_the_way(void **state) {
    fl_budget *budget;
    OK(fl_budget_create(FL_MIB, &fl_system_allocator, &budget, &last_error));
    fl_budget_set_idle_limit(budget, FL_MIB);
    use_parked_stash(budget, 100 * FL_KIB);
    int64_t parked = fl_budget_used(budget);
    assert_in_range(parked, 40 * FL_KIB, 41 * FL_KIB);
    assert_int_equal(use_parked_stash(budget, 100 * FL_KIB), 2);

    /* A stash that is too small for the set leaves the rest as idle buffers. */
    for (int64_t room = 0; room <= 100 * FL_KIB; room += 25 * FL_KIB) {
        use_parked_stash(budget, 100 * FL_KIB - room);
        assert_int_equal(fl_budget_used(budget), parked);
    }

    use_parked_stash(budget, 100 * FL_KIB);
    OK(fl_budget_charge(budget, FL_MIB, &last_error));
    fl_budget_refund(budget, FL_MIB);
    assert_int_equal(fl_budget_used(budget), 0);

    use_parked_stash(budget, 100 * FL_KIB);
    fl_budget_set_idle_limit(budget, 0);
    assert_int_equal(fl_budget_used(budget), 0);
    use_parked_stash(budget, 100 * FL_KIB);
    assert_int_equal(fl_budget_used(budget), 0);
    fl_budget_release(budget);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stash_reuses_memory_without_a_lock_and_returns_it_all),
        cmocka_unit_test(a_parked_stash_is_reused_whole_and_never_stands_in_the_way),
        cmocka_unit_test(quick_rows_share_their_locking),
        cmocka_unit_test(the_clock_changes_no_batch_and_no_count),
        cmocka_unit_test(quick_reads_share_a_thread_until_one_is_slow),
        cmocka_unit_test(a_read_that_hangs_in_a_series_is_named_and_cancelled),
        cmocka_unit_test(a_bad_row_in_a_bundle_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, remove_scratch);
}

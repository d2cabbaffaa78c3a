/* The loader's promises, through the public API alone. */
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

enum { ROWS = 30 };

static const char *folder;
static fl_dataset *images;

static int make_images(void **state) {
    folder = make_image_folder(ROWS);
    images = training_images(folder);
    return 0;
}

static int remove_images(void **state) {
    fl_dataset_release(images);
    return remove_scratch(state);
}

static fl_loader_options shuffled(int64_t batch_size) {
    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = batch_size;
    options.shuffle = FL_SHUFFLE_AUTO;
    return options;
}

static uint64_t hash_of_epoch(fl_dataset *dataset, fl_loader_options options, int64_t epoch) {
    fl_loader *loader = make_loader(dataset, &options);
    OK(fl_loader_set_epoch(loader, epoch, &last_error));
    uint64_t hash = hash_epoch(loader);
    fl_loader_release(loader);
    return hash;
}

static void take_batches(fl_loader *loader, int64_t count) {
    fl_vector labels = {0};
    collect(loader, "label", count, &labels);
    fl_vector_free(&labels);
}

static void threads_and_prefetch_change_no_bit(void **state) {
    fl_loader_options options = shuffled(7);
    uint64_t expected = hash_of_epoch(images, options, 0);
    for (options.threads = 1; options.threads <= 64; options.threads *= 4)
        for (options.prefetch = 1; options.prefetch <= 9; options.prefetch *= 3)
            assert_int_equal(hash_of_epoch(images, options, 0), expected);
    options = shuffled(7);
    uint64_t next_epoch = hash_of_epoch(images, options, 1);
    options.seed = 1;
    uint64_t next_seed = hash_of_epoch(images, options, 0);
    assert_true(next_epoch != expected && next_seed != expected && next_seed != next_epoch);
}

static void epochs_follow_the_rules(void **state) {
    fl_loader_options options = shuffled(8);
    fl_loader *loader = make_loader(images, &options);
    assert_int_equal(fl_loader_batches(loader), 4);
    for (int peeks = 0; peeks < 3; peeks++) {
        take_batches(loader, 1);
        assert_false(fl_loader_next_warning(loader, &last_error));
    }
    assert_int_equal(hash_epoch(loader), hash_of_epoch(images, options, 0));
    assert_true(fl_loader_next_warning(loader, &last_error));
    assert_non_null(strstr(last_error.message, "set_epoch"));

    take_batches(loader, 4); /* and no call that sees the end */
    assert_int_equal(fl_loader_epoch(loader), 2);
    assert_int_equal(hash_epoch(loader), hash_of_epoch(images, options, 2));

    fl_iterator *older = make_iterator(loader), *newer = make_iterator(loader);
    fl_batch_release(next_batch(older));
    fl_batch_release(next_batch(newer));
    fl_batch *batch;
    FAILS(fl_iterator_next(older, -1, &batch, &last_error), FL_ERROR_ARGUMENT, "a newer one");
    fl_iterator_release(older);
    fl_batch_release(next_batch(newer));
    fl_loader_close(loader);
    FAILS(fl_iterator_next(newer, -1, &batch, &last_error), FL_ERROR_ARGUMENT, "closed");
    fl_loader_release(loader);
    fl_iterator_release(newer);
}

static void a_loaded_position_survives_set_epoch_and_a_peek(void **state) {
    fl_loader_options options = shuffled(8);
    fl_loader *first = make_loader(images, &options), *second = make_loader(images, &options);
    take_batches(first, 3);
    char *saved;
    FAILS(fl_loader_state(first, 4, &saved, &last_error), FL_ERROR_ARGUMENT, "handed over 3");
    OK(fl_loader_state(first, 2, &saved, &last_error));
    OK(fl_loader_restore(first, saved, &last_error));
    OK(fl_loader_restore(second, saved, &last_error));
    OK(fl_loader_set_epoch(second, 0, &last_error));
    take_batches(second, 1);
    assert_int_equal(hash_epoch(second), hash_epoch(first));
    assert_int_equal(statistic(second, "rows"), 8 + ROWS - 16);

    fl_dataset *fewer;
    OK(fl_dataset_limit(images, 20, &fewer, &last_error));
    fl_loader *other = make_loader(fewer, &options);
    FAILS(fl_loader_restore(other, saved, &last_error), FL_ERROR_ARGUMENT, "had 30 rows");
    assert_true(fl_loader_fingerprint(first) == fl_loader_fingerprint(second));
    assert_true(fl_loader_fingerprint(first) != fl_loader_fingerprint(other));
    fl_free(saved);
    fl_dataset_release(fewer);
    fl_loader_release(other);
    fl_loader_release(first);
    fl_loader_release(second);
}

static void kept_batches_are_never_touched_and_never_starve_the_loader(void **state) {
    enum { KEPT = 60 };
    fl_loader_options options = shuffled(10);
    options.memory_limit = 1200 * FL_KIB;
    fl_loader *loader = make_loader(images, &options);
    fl_array kept[KEPT];
    for (int count = 0; count < KEPT;) {
        fl_iterator *iterator = make_iterator(loader);
        for (fl_batch *batch; count < KEPT && (batch = next_batch(iterator)); count++) {
            kept[count] = column_of(batch, "image");
            assert_int_equal((uintptr_t)kept[count].data % 64, 0);
            fl_buffer_retain(kept[count].owner);
            memset(kept[count].data, count, kept[count].size);
            fl_batch_release(batch);
        }
        fl_iterator_release(iterator);
    }
    assert_true(statistic(loader, "peak_memory_bytes") <= options.memory_limit);
    fl_loader_release(loader);
    for (int i = 0; i < KEPT; i++) {
        const uint8_t *bytes = kept[i].data;
        assert_true(bytes[0] == i && memcmp(bytes, bytes + 1, kept[i].size - 1) == 0);
        fl_buffer_release(kept[i].owner);
    }
}

static void bad_rows_are_named_or_replaced(void **state) {
    const char *damaged = make_image_folder(9);
    assert_int_equal(truncate(scratch_path("class1/004.jpg"), 900), 0);
    fl_dataset *dataset = training_images(damaged);
    assert_int_equal(unlink(scratch_path("class2/007.jpg")), 0);
    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = 9;
    fl_loader *loader = make_loader(dataset, &options);
    uint64_t hash;
    FAILS(try_hash_epoch(loader, &hash), FL_ERROR_DATA,
          "class1/004.jpg (row 4): the JPEG is truncated");
    assert_int_equal(last_error.row, 4);
    fl_loader_release(loader);

    options.replace_bad_rows = true;
    loader = make_loader(dataset, &options);
    FAILS(try_hash_epoch(loader, &hash), FL_ERROR_NOT_FOUND, "max_errors allows 1");
    fl_loader_release(loader);

    options.max_errors = 2;
    options.batch_size = 11;
    options.pad_last = true;
    loader = make_loader(dataset, &options);
    fl_iterator *iterator = make_iterator(loader);
    fl_batch *batch = next_batch(iterator);
    assert_memory_equal(column_of(batch, "valid").data, ((bool[]){1, 1, 1, 1, 0, 1, 1, 0, 1, 0, 0}),
                        11);
    assert_true(fl_loader_next_warning(loader, &last_error));
    assert_int_equal(statistic(loader, "rows_replaced"), 2);
    fl_batch_release(batch);
    fl_iterator_release(iterator);
    fl_loader_release(loader);
    fl_dataset_release(dataset);
}

static void *watch_then_close(void *loader) {
    for (char *json; fl_loader_epoch(loader) < 3; usleep(200)) {
        if (fl_loader_stats(loader, &json, NULL, NULL) == FL_OK)
            fl_free(json);
        if (fl_loader_state(loader, FL_AUTO, &json, NULL) == FL_OK)
            fl_free(json);
    }
    fl_loader_close(loader);
    return NULL;
}

static void another_thread_may_watch_and_close(void **state) {
    fl_loader_options options = shuffled(4);
    fl_loader *loader = make_loader(images, &options);
    pthread_t watcher;
    assert_int_equal(pthread_create(&watcher, NULL, watch_then_close, loader), 0);
    uint64_t hash;
    fl_status status;
    while ((status = try_hash_epoch(loader, &hash)) == FL_OK)
        continue;
    pthread_join(watcher, NULL);
    FAILS(status, FL_ERROR_ARGUMENT, "closed");
    fl_loader_release(loader);
}

static void a_forked_child_gets_the_same_batches(void **state) {
#ifdef FL_SANITIZED
    skip(); /* their own allocators can be locked at the fork */
#endif
    fl_loader_options options = shuffled(4);
    uint64_t expected = hash_of_epoch(images, options, 0), hash;
    fl_loader *loader = make_loader(images, &options);
    for (int round = 0; round < 10; round++) {
        fl_iterator *iterator = make_iterator(loader);
        fl_batch *batch = next_batch(iterator);
        pid_t child = fork();
        fl_batch_release(batch);
        fl_iterator_release(iterator);
        if (child == 0) {
            bool same = try_hash_epoch(loader, &hash) == FL_OK && hash == expected;
            fl_loader_release(loader);
            _exit(same ? 0 : 1);
        }
        int outcome = -1;
        waitpid(child, &outcome, 0);
        assert_int_equal(outcome, 0);
    }
    fl_loader_release(loader);
}

static void a_loader_describes_its_batches_beforehand(void **state) {
    fl_loader_options options = shuffled(7);
    options.pad_last = true;
    fl_loader *loader = make_loader(images, &options);
    fl_iterator *iterator = make_iterator(loader);
    fl_batch *batch = next_batch(iterator);
    int count = fl_loader_column_count(loader);
    assert_int_equal(count, fl_batch_column_count(batch));
    assert_true(fl_batch_find(batch, "valid") >= 0);
    for (int column = 0; column < count; column++) {
        fl_field field = fl_loader_field(loader, column);
        assert_string_equal(field.name, fl_batch_name(batch, column));
        fl_array array = {0};
        if (fl_batch_array(batch, column, &array))
            assert_int_equal(field.dtype, array.dtype);
        assert_int_equal(fl_loader_column_bytes(loader, column), array.size);
    }
    assert_null(fl_loader_field(loader, count).name);
    assert_int_equal(fl_loader_column_bytes(loader, -1), 0);
    fl_batch_release(batch);
    fl_iterator_release(iterator);
    fl_loader_release(loader);
}

static void another_seed_takes_over_only_between_epochs(void **state) {
    fl_loader_options options = shuffled(7);
    fl_loader *first = make_loader(images, &options);
    take_batches(first, 2);
    char *middle, *start;
    int64_t epoch, rows;
    OK(fl_loader_state(first, 2, &middle, &last_error));
    OK(fl_state_position(middle, &epoch, &rows, &last_error));
    assert_true(epoch == 0 && rows == 14);
    OK(fl_state_at_epoch(middle, 3, &start, &last_error));
    OK(fl_state_position(start, &epoch, &rows, &last_error));
    assert_true(epoch == 3 && rows == 0);
    FAILS(fl_state_position("[]", &epoch, &rows, &last_error), FL_ERROR_ARGUMENT, "state");

    options.seed = 1;
    fl_loader *second = make_loader(images, &options);
    FAILS(fl_loader_take_over(second, middle, &last_error), FL_ERROR_ARGUMENT, "seed");
    FAILS(fl_loader_restore(second, start, &last_error), FL_ERROR_ARGUMENT, "seed");
    OK(fl_loader_take_over(second, start, &last_error));
    assert_int_equal(hash_epoch(second), hash_of_epoch(images, options, 3));
    fl_free(middle);
    fl_free(start);
    fl_loader_release(first);
    fl_loader_release(second);
}

static void bad_options_are_refused(void **state) {
    fl_loader *loader;
    fl_loader_options options = {0};
#define REFUSED(words, ...)                                                                        \
    options = shuffled(4);                                                                         \
    __VA_ARGS__;                                                                                   \
    FAILS(fl_loader_create(images, &options, &loader, &last_error), FL_ERROR_ARGUMENT, words)
    REFUSED("initialiser", options.struct_size = 0);
    REFUSED("batch_size must be at least 1", options.batch_size = 0);
    REFUSED("both rank and world_size", options.rank = 0);
    REFUSED("rank must be at most 1", options.rank = options.world_size = 2);
    REFUSED("threads", options.threads = 0);
    REFUSED("cannot both", options.drop_last = options.pad_last = true);
    REFUSED("would drop all", options.drop_last = true, options.batch_size = 31);
    REFUSED("pad_last", options.rank = 0, options.world_size = 31);
    REFUSED("raise memory_limit", options.memory_limit = 1000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_and_prefetch_change_no_bit),
        cmocka_unit_test(epochs_follow_the_rules),
        cmocka_unit_test(a_loaded_position_survives_set_epoch_and_a_peek),
        cmocka_unit_test(kept_batches_are_never_touched_and_never_starve_the_loader),
        cmocka_unit_test(bad_rows_are_named_or_replaced),
        cmocka_unit_test(another_thread_may_watch_and_close),
        cmocka_unit_test(a_forked_child_gets_the_same_batches),
        cmocka_unit_test(a_loader_describes_its_batches_beforehand),
        cmocka_unit_test(another_seed_takes_over_only_between_epochs),
        cmocka_unit_test(bad_options_are_refused),
    };
    return cmocka_run_group_tests(tests, make_images, remove_images);
}

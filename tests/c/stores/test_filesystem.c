/* A filesystem of the caller's own, through the public API. Its folder "tables" has two CSV files.
 */
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "io/storage.h"
#include "support.h"

static const char table[] = "n\n1\n2\n3\n";
enum { TABLE_SIZE = sizeof table - 1 };

typedef struct shelf {
    const char *version;
    atomic_int failures; /* How many more reads fail. */
    bool is_jammed;      /* Reads then wait for `unjammed`. */
    atomic_bool is_stuck, was_wanted;
    sem_t unjammed, released;
} shelf;

static const char *without_scheme(const char *path) {
    return strncmp(path, "shelf://", 8) == 0 ? path + 8 : path;
}

static fl_status stat_path(void *context, const char *path, fl_reply *reply, fl_error *error) {
    path = without_scheme(path);
    bool is_folder = strcmp(path, "tables") == 0 || strcmp(path, "tables/") == 0;
    if (!is_folder && strcmp(path, "tables/a.csv") != 0 && strcmp(path, "tables/b.csv") != 0) {
        snprintf(error->message, sizeof error->message, "it is not on the shelf");
        return FL_ERROR_NOT_FOUND;
    }
    const shelf *self = context;
    fl_reply_add_info(
        reply,
        &(fl_file_info){.is_folder = is_folder, .size = TABLE_SIZE, .version = self->version});
    return FL_OK;
}

static fl_status list_folder(void *context, const char *folder, fl_reply *reply, fl_error *error) {
    const shelf *self = context;
    fl_reply_add_info(reply, &(fl_file_info){.name = "b.csv", .size = FL_AUTO});
    fl_reply_add_info(
        reply, &(fl_file_info){.name = "a.csv", .size = TABLE_SIZE, .version = self->version});
    return FL_OK;
}

/* Replies one byte at a time. */
static fl_status read_file_range(void *context, const char *path, int64_t offset, int64_t size,
                                 fl_reply *reply, fl_error *error) {
    shelf *self = context;
    if (self->is_jammed) {
        atomic_store(&self->is_stuck, true);
        sem_wait(&self->unjammed);
    }
    if (atomic_fetch_sub(&self->failures, 1) > 0) {
        snprintf(error->message, sizeof error->message, "the line is busy");
        return FL_ERROR_IO;
    }
    for (int64_t i = 0; i < (size == FL_AUTO ? TABLE_SIZE : size); i++)
        atomic_store(&self->was_wanted, fl_reply_add_bytes(reply, table + offset + i, 1));
    return FL_OK;
}

static void release(void *context) { sem_post(&((shelf *)context)->released); }

static fl_filesystem filesystem_on(shelf *self) {
    fl_filesystem filesystem = FL_FILESYSTEM_OPTIONS;
    filesystem.name = "shelf";
    filesystem.context = self;
    filesystem.stat = stat_path;
    filesystem.list = list_folder;
    filesystem.read = read_file_range;
    filesystem.release = release;
    return filesystem;
}

static int make_shelf(void **state) {
    static shelf self;
    self = (shelf){.version = "1"};
    sem_init(&self.unjammed, 0, 0);
    sem_init(&self.released, 0, 0);
    setenv("FEEDLINE_CACHE_DIR", make_scratch(), 1);
    *state = &self;
    return 0;
}

static fl_storage *storage_on(shelf *self) {
    fl_filesystem filesystem = filesystem_on(self);
    fl_storage_options options = FL_STORAGE_OPTIONS;
    options.filesystem = &filesystem;
    options.retries = 2;
    fl_storage *storage;
    OK(fl_storage_create(&options, &storage, &last_error));
    return storage;
}

static void expect_rows(const char *path, fl_storage *storage, int64_t rows) {
    fl_read_options options = FL_READ_OPTIONS;
    options.storage = storage;
    fl_dataset *dataset;
    OK(fl_read("csv", NAMES(path), NULL, &options, &dataset, &last_error));
    assert_int_equal(fl_dataset_rows(dataset), rows);
    fl_dataset_release(dataset);
}

static void files_folders_and_patterns_are_read(void **state) {
    shelf *self = *state;
    fl_storage *storage = storage_on(self);
    expect_rows("tables/a.csv", storage, 3);
    expect_rows("tables", storage, 6);
    expect_rows("shelf://tables/[b-z].csv", storage, 3);
    fl_storage_release(storage);
    sem_wait(&self->released);
}

static void failures_are_retried_and_changes_are_noticed(void **state) {
    shelf *self = *state;
    fl_storage *storage = storage_on(self);
    fl_entry entry;
    FAILS(fl_storage_stat(storage, "shelf://x", &entry, &last_error), FL_ERROR_NOT_FOUND, "shelf");
    OK(fl_storage_stat(storage, "shelf://tables/a.csv", &entry, &last_error));
    fl_object file = {.path = "shelf://tables/a.csv", .size = entry.size, .version = entry.version};
    char bytes[3];
    self->failures = 2;
    OK(fl_storage_read(storage, file, 2, bytes, sizeof bytes, &last_error));
    assert_memory_equal(bytes, "1\n2", sizeof bytes);
    self->failures = 3;
    FAILS(fl_storage_read(storage, file, 2, bytes, 1, &last_error), FL_ERROR_IO, "busy, at try 3");
    self->version = "2";
    FAILS(fl_storage_read(storage, file, 2, bytes, 1, &last_error), FL_ERROR_DATA, "replaced");
    fl_buffer *whole;
    OK(fl_storage_read_whole(storage, file.path, NULL, &whole, &last_error));
    assert_int_equal(whole->size, TABLE_SIZE);
    assert_memory_equal(whole->data, table, TABLE_SIZE);
    fl_buffer_release(whole);
    fl_storage_release(storage);
    sem_wait(&self->released);
}

static bool is_not_stuck(void *context, const char *doing, int64_t done, int64_t total) {
    return !atomic_load(&((shelf *)context)->is_stuck);
}

static void a_stuck_read_is_left_behind_with_its_context(void **state) {
    shelf *self = *state;
    self->is_jammed = true;
    fl_read_options options = FL_READ_OPTIONS;
    options.storage = storage_on(self);
    options.monitor = (fl_monitor){.context = self, .progress = is_not_stuck};
    fl_dataset *dataset;
    FAILS(fl_read("csv", NAMES("tables/a.csv"), NULL, &options, &dataset, &last_error),
          FL_ERROR_CANCELLED, "cancelled");
    fl_storage_release(options.storage);
    assert_int_equal(sem_trywait(&self->released), -1);
    self->was_wanted = true;
    sem_post(&self->unjammed);
    sem_wait(&self->released);
    assert_false(self->was_wanted);
}

static bool relink(void *context, uint64_t saved_context, fl_filesystem *filesystem) {
    *filesystem = filesystem_on(context);
    return saved_context == (uintptr_t)context;
}

static void a_saved_dataset_is_relinked(void **state) {
    shelf *self = *state;
    fl_read_options options = FL_READ_OPTIONS;
    options.storage = storage_on(self);
    fl_dataset *dataset, *loaded;
    OK(fl_read("csv", NAMES("tables"), NULL, &options, &dataset, &last_error));
    void *bytes;
    size_t size;
    OK(fl_dataset_save(dataset, &bytes, &size, &last_error));
    FAILS(fl_dataset_load(bytes, size, NULL, &loaded, &last_error), FL_ERROR_ARGUMENT, "relinker");
    fl_relinker relinker = FL_RELINKER_OPTIONS;
    relinker.context = self;
    relinker.filesystem = relink;
    OK(fl_dataset_load(bytes, size, &relinker, &loaded, &last_error));
    assert_int_equal(fl_dataset_rows(loaded), 6);
    fl_free(bytes);
    fl_dataset_release(loaded);
    fl_dataset_release(dataset);
    fl_storage_release(options.storage);
    sem_wait(&self->released);
    sem_wait(&self->released);
}

static void the_fallback_serves_other_schemes(void **state) {
    fl_dataset *dataset;
    FAILS(fl_read("csv", NAMES("shelf://tables"), NULL, NULL, &dataset, &last_error),
          FL_ERROR_ARGUMENT, "shelf:// paths cannot be read");
    fl_filesystem fallback = filesystem_on(*state);
    fl_set_fallback_filesystem(&fallback);
    expect_rows("shelf://tables", NULL, 6);
    fl_set_fallback_filesystem(NULL);
}

static void a_filesystem_is_released_if_its_storage_is_refused(void **state) {
    shelf *self = *state;
    fl_filesystem filesystem = filesystem_on(self);
    fl_storage_options options = FL_STORAGE_OPTIONS;
    options.filesystem = &filesystem;
    options.arguments = "[";
    fl_storage *storage;
    FAILS(fl_storage_create(&options, &storage, &last_error), FL_ERROR_ARGUMENT, "JSON");
    assert_int_equal(sem_trywait(&self->released), 0);
    options.arguments = NULL;
    filesystem.read = NULL;
    FAILS(fl_storage_create(&options, &storage, &last_error), FL_ERROR_ARGUMENT, "stat and read");
    assert_int_equal(sem_trywait(&self->released), 0);
    assert_int_equal(sem_trywait(&self->released), -1);
}

static void a_chained_url_has_its_member_last(void **state) {
    fl_storage *storage;
    OK(fl_storage_create(NULL, &storage, &last_error));
    fl_filesystem fallback = filesystem_on(*state);
    fl_set_fallback_filesystem(&fallback);
    static const char *const cases[][2] = {
        {"ZIP:///a/*.jpg::s3://b/c.zip", "zip://::s3://b/c.zip!/a/*.jpg"},
        {"zip://::/b//c.zip", "zip://::/b/c.zip!/"},
        {"cache::zip://a::tar://b::s3://c", "cache::zip://::tar://b::s3://c!/a"},
        {"cache::s3://b/a", "cache::s3://b/a"},
        {"ftp://[::1]/a", "ftp://[::1]/a"},
        {"s3://b/a::c", "s3://b/a::c"},
    };
    for (size_t i = 0; i < FL_COUNT(cases); i++) {
        for (int typed = 0; typed < 2; typed++) {
            char *path;
            OK(fl_storage_resolve(storage, cases[i][typed], &path, &last_error));
            assert_string_equal(path, cases[i][1]);
            free(path);
        }
    }
    fl_set_fallback_filesystem(NULL);
    fl_storage_release(storage);
}

#define ON_SHELF(test) cmocka_unit_test_setup_teardown(test, make_shelf, remove_scratch)

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_SHELF(files_folders_and_patterns_are_read),
        ON_SHELF(failures_are_retried_and_changes_are_noticed),
        ON_SHELF(a_stuck_read_is_left_behind_with_its_context),
        ON_SHELF(a_saved_dataset_is_relinked),
        ON_SHELF(the_fallback_serves_other_schemes),
        ON_SHELF(a_filesystem_is_released_if_its_storage_is_refused),
        ON_SHELF(a_chained_url_has_its_member_last),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

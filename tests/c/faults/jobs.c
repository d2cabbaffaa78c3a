#include "jobs.h"

#include <dirent.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "feedline_front.h"
#include "injection.h"

fl_status replace_dataset(fl_dataset **dataset, fl_status status, fl_dataset *const *next) {
    FL_TRY(status);
    fl_dataset_release(*dataset);
    *dataset = *next;
    return FL_OK;
}

fl_status mix_with_itself(fl_dataset **dataset) {
    fl_dataset *both[] = {*dataset, *dataset}, *next;
    return replace_dataset(
        dataset, fl_mix(both, (double[]){1, 2}, 2, FL_STOP_REPEAT, &next, &last_error), &next);
}

fl_status send_elsewhere(fl_dataset **dataset) {
    void *bytes;
    size_t size;
    FL_TRY(fl_dataset_save(*dataset, &bytes, &size, &last_error));
    fl_dataset *next;
    fl_status status = fl_dataset_load(bytes, size, NULL, &next, &last_error);
    fl_free(bytes);
    return replace_dataset(dataset, status, &next);
}

/* ---- Running a job */

static fl_status hash_fed_batches(fl_loader *loader, uint64_t *hash) {
    enum { BATCHES = 2, PATIENCE_MS = 60000 };
    fl_feeder *feeder;
    FL_TRY(fl_feeder_create(loader, &feeder, &last_error));
    fl_status status = FL_OK;
    for (int64_t row = 0; status == FL_OK && row < BATCHES; row++)
        status = fl_feeder_add(feeder, &row, 1, 0, &last_error);
    *hash = 0;
    for (int i = 0; status == FL_OK && i < BATCHES; i++) {
        fl_batch *batch = NULL;
        status = fl_feeder_take(feeder, PATIENCE_MS, &batch, &last_error);
        if (batch)
            *hash = hash_batch(*hash, batch);
        else if (status == FL_OK)
            status = last_error.status;
        fl_batch_release(batch);
    }
    fl_feeder_release(feeder);
    return status;
}

/* Bad rows are replaced, so that a fault that passed for one would change the hash. */
static fl_status train(fl_dataset *dataset, const job *job, uint64_t *hash) {
    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = fl_dataset_rows(dataset) / 2 + 1;
    options.threads = 2;
    options.prefetch = 1;
    options.shuffle = job->shuffle;
    options.bucket_by = job->bucket_by;
    options.collate = job->collate;
    options.collate_count = job->collate != NULL;
    options.replace_bad_rows = true;
    options.max_errors = INT32_MAX;
    fl_loader *loader;
    FL_TRY(fl_loader_create(dataset, &options, &loader, &last_error));
    char *state = NULL, *json = NULL, *report = NULL;
    fl_status status = fl_loader_state(loader, FL_AUTO, &state, &last_error);
    if (status == FL_OK)
        status = fl_loader_restore(loader, state, &last_error);
    if (status == FL_OK)
        status = job->is_fed ? hash_fed_batches(loader, hash) : try_hash_epoch(loader, hash);
    if (status == FL_OK)
        status = fl_loader_stats(loader, &json, &report, &last_error);
    fl_free(state);
    fl_free(json);
    fl_free(report);
    fl_loader_release(loader);
    return status;
}

static fl_status run(const job *job, uint64_t *hash) {
    fl_dataset *dataset;
    const char *format = job->format ? job->format : fl_format_guess(job->path, 0);
    FL_TRY(job->arguments
               ? fl_read(format, NAMES(job->path), job->arguments, NULL, &dataset, &last_error)
               : open_by_name(job->path, &dataset));
    fl_status status = job->extend(&dataset);
    if (status == FL_OK)
        status = train(dataset, job, hash);
    fl_dataset_release(dataset);
    return status;
}

static int count_entries(const char *path) {
    DIR *folder = opendir(path);
    REQUIRE(folder);
    int count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static int count_open(void) {
    return count_entries("/proc/self/fd") + count_entries("/proc/self/task");
}

static bool survives(const job *job, uint64_t expected, fault kind, long call, bool lasts) {
    setenv("FEEDLINE_CACHE_DIR", make_scratch(), 1);
    int open_before = count_open();
    uint64_t hash = 0;
    inject_fault(kind, call, lasts);
    fl_status status = run(job, &hash);
    bool was_reached = end_fault();
    fl_status fitting = kind == FAULT_READ ? FL_ERROR_IO : FL_ERROR_MEMORY;
    if (status == FL_OK ? hash != expected
                        : status != fitting || kind == FAULT_WRITE || !was_reached)
        fail_msg("fault %d at call %ld%s: status %d, %s", kind, call, lasts ? " and on" : "",
                 status, status == FL_OK ? "but other batches" : last_error.message);
    /* A thread that has been joined can still be listed for a moment. */
    for (int64_t deadline = fl_now() + 10 * FL_SECOND; count_open() > open_before; usleep(100))
        assert_true(fl_now() < deadline);
    if (lasts || kind == FAULT_WRITE) {
        OK(run(job, &hash));
        assert_int_equal(hash, expected);
    }
    remove_scratch(NULL);
    return was_reached;
}

void survives_every_fault(void **state) {
    const job *job = *state;
    uint64_t expected = 0;
    OK(run(job, &expected));
    fl_random random = seeded_random();
    int64_t stride = 1;
#ifdef FL_SANITIZED
    stride = getenv("FEEDLINE_TEST_ALL_FAULTS") ? 1 : 24;
#endif
    for (fault kind = FAULT_ALLOCATION; kind <= FAULT_THREAD; kind++) {
        long call = 1;
        while (survives(job, expected, kind, call, false) &&
               survives(job, expected, kind, call, true))
            call += 1 + fl_random_below(&random, stride);
        assert_true(call > 1 || kind == FAULT_WRITE);
    }
}

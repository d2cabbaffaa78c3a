/* For every N, fails the Nth allocation, read, write and thread start of a whole job. It must give
 * the right batches or the right kind of error, leave nothing open, and not spoil the next run.
 * The sanitizers look for leaks. Being slow, they try only some N, unless FEEDLINE_TEST_ALL_FAULTS
 * is set. */
#include <dirent.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "faults.h"
#include "support.h"

typedef fl_status pipeline(fl_dataset **dataset);

typedef struct job {
    const char *path;
    pipeline *extend;
    fl_shuffle shuffle;
    const char *arguments; /* optional; if given, the path is opened with fl_read */
    const char *bucket_by;
} job;

/* On failure the dataset stays as it was. */
static fl_status replace(fl_dataset **dataset, fl_status status, fl_dataset *const *next) {
    FL_TRY(status);
    fl_dataset_release(*dataset);
    *dataset = *next;
    return FL_OK;
}

static fl_status add(fl_dataset **dataset, const char *column, const char *name,
                     const char *arguments) {
    fl_step *step;
    FL_TRY(fl_step_create(name, arguments, &step, &last_error));
    fl_dataset *next;
    fl_status status = fl_dataset_transform(*dataset, column, step, NULL, &next, &last_error);
    fl_step_release(step);
    return replace(dataset, status, &next);
}

static fl_status augment(fl_dataset **dataset) {
    FL_TRY(add(dataset, "image", "RandomResizedCrop", "{\"size\": 8}"));
    FL_TRY(add(dataset, "image", "RandAugment", NULL));
    return add(dataset, "image", "Normalize", "{\"mean\": 0.5, \"std\": 0.25}");
}

static fl_status download_and_cache(fl_dataset **dataset) {
    fl_dataset *next;
    FL_TRY(add(dataset, "path", "Download", NULL));
    return replace(dataset, fl_dataset_cache(*dataset, 0, NULL, &next, &last_error), &next);
}

static fl_status copy_labels(void *context, const fl_call *call, fl_error *error) {
    fl_array labels;
    REQUIRE(fl_batch_array(call->input, 0, &labels));
    return fl_batch_set_array(call->output, "copy", &labels, error);
}

static fl_status mix_with_itself(fl_dataset **dataset) {
    fl_dataset *both[] = {*dataset, *dataset}, *next;
    return replace(dataset, fl_mix(both, (double[]){1, 2}, 2, FL_STOP_REPEAT, &next, &last_error),
                   &next);
}

static fl_status map_and_mix(fl_dataset **dataset) {
    fl_callback callback = FL_CALLBACK_OPTIONS;
    callback.run = copy_labels;
    callback.columns = NAMES("cls");
    fl_dataset *next;
    FL_TRY(replace(dataset, fl_dataset_map(*dataset, &callback, &next, &last_error), &next));
    return mix_with_itself(dataset);
}

static fl_status preprocess(fl_dataset **dataset) {
    fl_preprocessor *made[5] = {0};
    char *saved = NULL;
    fl_dataset *next;
    fl_status status = fl_preprocessor_create("StandardScaler", NULL, &made[0], &last_error);
    if (status == FL_OK)
        status = fl_preprocessor_create("OneHotEncoder", NULL, &made[1], &last_error);
    if (status == FL_OK)
        status = fl_preprocessor_chain((const fl_preprocessor **)made, 2, &made[2], &last_error);
    if (status == FL_OK)
        status = fl_preprocessor_fit(made[2], *dataset, NULL, &made[3], &last_error);
    if (status == FL_OK)
        status = fl_preprocessor_save(made[3], &saved, &last_error);
    if (status == FL_OK)
        status = fl_preprocessor_load(saved, &made[4], &last_error);
    if (status == FL_OK)
        status = fl_preprocessor_transform(made[4], *dataset, &next, &last_error);
    fl_free(saved);
    for (size_t i = 0; i < FL_COUNT(made); i++)
        fl_preprocessor_release(made[i]);
    return replace(dataset, status, &next);
}

static fl_status send_elsewhere(fl_dataset **dataset) {
    void *bytes;
    size_t size;
    FL_TRY(fl_dataset_save(*dataset, &bytes, &size, &last_error));
    fl_dataset *next;
    fl_status status = fl_dataset_load(bytes, size, NULL, &next, &last_error);
    fl_free(bytes);
    return replace(dataset, status, &next);
}

static fl_status balance(fl_dataset **dataset) {
    fl_dataset *next;
    FL_TRY(replace(dataset, fl_dataset_balance(*dataset, "kind", FL_AUTO, NULL, &next, &last_error),
                   &next));
    return send_elsewhere(dataset);
}

static fl_status mix_kinds(fl_dataset **dataset) {
    fl_dataset *next;
    FL_TRY(replace(dataset, fl_dataset_select(*dataset, NAMES("kind"), &next, &last_error), &next));
    return mix_with_itself(dataset);
}

/* Bad rows are replaced, so that a fault that passed for one would change the hash. */
static fl_status train(fl_dataset *dataset, const job *job, uint64_t *hash) {
    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = fl_dataset_rows(dataset) / 2 + 1;
    options.threads = 2;
    options.prefetch = 1;
    options.shuffle = job->shuffle;
    options.bucket_by = job->bucket_by;
    options.replace_bad_rows = true;
    options.max_errors = INT32_MAX;
    fl_loader *loader;
    FL_TRY(fl_loader_create(dataset, &options, &loader, &last_error));
    char *state = NULL, *json = NULL, *report = NULL;
    fl_status status = fl_loader_state(loader, FL_AUTO, &state, &last_error);
    if (status == FL_OK)
        status = fl_loader_restore(loader, state, &last_error);
    if (status == FL_OK)
        status = try_hash_epoch(loader, hash);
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
    FL_TRY(job->arguments ? fl_read(fl_format_guess(job->path, 0), NAMES(job->path), job->arguments,
                                    NULL, &dataset, &last_error)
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

static void survives_every_fault(void **state) {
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

#define JOB(name, ...)                                                                             \
    {                                                                                              \
        name, survives_every_fault, .initial_state = &(job) { SAMPLES __VA_ARGS__ }                \
    }

int main(void) {
    const struct CMUnitTest tests[] = {
        JOB("augmented images", "images", augment, FL_SHUFFLE_GLOBAL),
        JOB("cached downloads", "images/*/*.jpg", download_and_cache, FL_SHUFFLE_NONE),
        JOB("indexed Parquet", "images.parquet", send_elsewhere, FL_SHUFFLE_GLOBAL),
        JOB("a Parquet table", "table.parquet", balance, FL_SHUFFLE_WINDOW),
        JOB("nested Parquet", "nested.parquet", send_elsewhere, FL_SHUFFLE_GLOBAL),
        JOB("a preprocessed CSV", "table.csv", preprocess, FL_SHUFFLE_GLOBAL),
        JOB("a gzipped CSV", "table.csv.gz", send_elsewhere, FL_SHUFFLE_LOCAL,
            "{\"names\": [\"a\", \"\xff\", \"c\"], \"dtypes\": {\"a\": \"int8\"}, \"decimal\": "
            "\".\"}"),
        JOB("a mapped and mixed shard", "shard.tar", map_and_mix, FL_SHUFFLE_GLOBAL),
        JOB("a gzipped shard", "shard.tgz", send_elsewhere, FL_SHUFFLE_WINDOW),
        JOB("documents of an .idx", "tokens.idx", send_elsewhere, FL_SHUFFLE_GLOBAL, "{}"),
        JOB("documents that end in eos", "tokens.npy", send_elsewhere, FL_SHUFFLE_WINDOW,
            "{\"eos\": 0}"),
        JOB("buckets of one value", "table.parquet", mix_kinds, FL_SHUFFLE_GLOBAL, NULL, "kind"),
        JOB("buckets of like lengths", "tokens.idx", send_elsewhere, FL_SHUFFLE_GLOBAL, "{}",
            "input_ids"),
        JOB("JSON Lines", "rows.jsonl", send_elsewhere, FL_SHUFFLE_GLOBAL,
            "{\"dtypes\": {\"id\": \"text\"}}"),
        JOB("gzipped text", "lines.text.gz", send_elsewhere, FL_SHUFFLE_WINDOW, "{}"),
        JOB("clips", "clip.mp4", send_elsewhere, FL_SHUFFLE_NONE,
            "{\"frames\": 3, \"clips\": \"all\"}"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

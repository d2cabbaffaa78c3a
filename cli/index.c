/* feedline index: builds the indexes that a training run would otherwise build as it starts. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"

static fl_loader_options options_for(fl_names columns, int64_t threads) {
    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = 1;
    options.columns = columns;
    options.shard = false;
    options.threads = threads;
    options.memory_limit = sysconf(_SC_PHYS_PAGES) / 2 * sysconf(_SC_PAGESIZE);
    options.monitor = terminal_monitor;
    return options;
}

/* Opening the dataset has built some indexes. Creating a loader with a global shuffle builds the
 * rest. */
static fl_status index_columns(fl_dataset *dataset, fl_names columns, int64_t threads,
                               fl_error *error) {
    fl_loader_options options = options_for(columns, threads);
    options.shuffle = FL_SHUFFLE_GLOBAL;
    fl_loader *loader = NULL;
    fl_status status = fl_loader_create(dataset, &options, &loader, error);
    fl_loader_release(loader);
    clear_progress();
    return status;
}

/* Looks for JPEG's signature in a few rows that are spread evenly through the dataset. */
static bool holds_jpegs(fl_dataset *dataset, const char *column) {
    enum { SAMPLED_ROWS = 16 };
    fl_dataset *alone = NULL;
    bool found = false;
    int64_t rows = fl_dataset_rows(dataset);
    if (rows == 0 || !has_column(dataset, column, FL_BYTES) ||
        fl_dataset_select(dataset, (fl_names){&column, 1}, &alone, NULL) != FL_OK)
        return false;
    for (int64_t i = 0; i < SAMPLED_ROWS && !found; i++) {
        fl_iterator *iterator = NULL;
        fl_batch *batch = NULL;
        fl_array value;
        found =
            fl_dataset_scan(alone, i * rows / SAMPLED_ROWS, 1, 1, NULL, &iterator, NULL) == FL_OK &&
            fl_iterator_next(iterator, -1, &batch, NULL) == FL_OK &&
            fl_batch_value(batch, 0, 0, &value) && value.size >= 2 &&
            memcmp(value.data, "\xff\xd8", 2) == 0;
        fl_batch_release(batch);
        fl_iterator_release(iterator);
    }
    fl_dataset_release(alone);
    return found;
}

static fl_status run_epoch(fl_loader *loader, fl_error *error) {
    fl_iterator *iterator;
    TRY(fl_loader_iterate(loader, &iterator, error));
    fl_status status = FL_OK;
    for (int64_t step = 0; status == FL_OK; step++) {
        show_progress("Indexing JPEGs", (double)step, (double)fl_loader_batches(loader));
        fl_batch *batch = NULL;
        status = next_batch(loader, iterator, &batch, error);
        fl_batch_release(batch);
    }
    fl_iterator_release(iterator);
    clear_progress();
    return status == FL_END ? FL_OK : status;
}

/* Decoding any part of a JPEG indexes the whole file, so a crop of one pixel is enough. A bad row
 * gives only a warning. */
static fl_status index_jpegs(fl_dataset *dataset, const char *column, int64_t threads,
                             fl_error *error) {
    fl_step *step;
    TRY(fl_step_create("CenterCrop", "{\"size\": 1}", &step, error));
    fl_dataset *cropped = NULL, *alone = NULL;
    fl_loader *loader = NULL;
    fl_names columns = {&column, 1};
    fl_loader_options options = options_for(columns, threads);
    options.batch_size = 256;
    options.replace_bad_rows = true;
    options.max_errors = INT64_MAX;
    fl_status status = fl_dataset_select(dataset, columns, &alone, error);
    if (status == FL_OK)
        status = fl_dataset_transform(alone, column, step, NULL, &cropped, error);
    if (status == FL_OK)
        status = fl_loader_create(cropped, &options, &loader, error);
    if (status == FL_OK)
        status = run_epoch(loader, error);
    fl_loader_release(loader);
    fl_dataset_release(cropped);
    fl_dataset_release(alone);
    fl_step_release(step);
    return status;
}

fl_status run_index(fl_dataset *dataset, const settings *given, fl_error *error) {
    const char **names =
        (const char **)calloc((size_t)fl_dataset_column_count(dataset), sizeof *names);
    if (!names)
        return fail(error, FL_ERROR_MEMORY, "out of memory");
    size_t count = 0;
    for (int i = 0; i < fl_dataset_column_count(dataset); i++)
        if (fl_dataset_field(dataset, i).dtype >= FL_TEXT)
            names[count++] = fl_dataset_field(dataset, i).name;
    fl_status status =
        count > 0 ? index_columns(dataset, (fl_names){names, count}, given->threads, error) : FL_OK;
    for (size_t i = 0; i < count && status == FL_OK; i++)
        if (holds_jpegs(dataset, names[i]))
            status = index_jpegs(dataset, names[i], given->threads, error);
    free((void *)names);
    TRY(status);
    long long rows = fl_dataset_rows(dataset);
    if (given->json)
        return print_json(json_pack("{s:I}", "rows", rows), error);
    printf("%lld rows are indexed\n", rows);
    return FL_OK;
}

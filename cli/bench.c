/* feedline bench: runs a pipeline for a while, and prints the loader's statistics. */
#include "cli.h"

#define IMAGENET_STATISTICS "{\"mean\": [0.485, 0.456, 0.406], \"std\": [0.229, 0.224, 0.225]}"

/* Takes batches until the time is up. Returns FL_END if the epoch ended first. */
static fl_status drain_epoch(fl_loader *loader, double start, double seconds, fl_error *error) {
    fl_iterator *iterator;
    TRY(fl_loader_iterate(loader, &iterator, error));
    fl_status status;
    do {
        show_progress("Measuring", now_in_seconds() - start, seconds);
        fl_batch *batch = NULL;
        status = next_batch(loader, iterator, &batch, error);
        fl_batch_release(batch);
    } while (status == FL_OK && now_in_seconds() - start < seconds);
    fl_iterator_release(iterator);
    return status;
}

static fl_status measure(fl_loader *loader, const settings *given, fl_error *error) {
    double start = now_in_seconds();
    fl_status status = FL_END;
    while (status == FL_END)
        status = drain_epoch(loader, start, given->seconds, error);
    clear_progress();
    TRY(status);
    char *json, *report;
    TRY(fl_loader_stats(loader, &json, &report, error));
    if (given->json)
        status = print_json(json_loads(json, 0, NULL), error);
    else
        puts(report);
    fl_free(json);
    fl_free(report);
    return status;
}

fl_status run_bench(fl_dataset *dataset, const settings *given, fl_error *error) {
    fl_dataset *rows;
    if (reads_plain_rows(given))
        rows = fl_dataset_retain(dataset);
    else
        TRY(add_transform(dataset, given, "Normalize", IMAGENET_STATISTICS, &rows, error));
    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = given->batch_size;
    options.shuffle = FL_SHUFFLE_AUTO;
    options.monitor = terminal_monitor;
    options.seed = (uint64_t)given->seed;
    options.shard = false;
    options.threads = given->threads;
    fl_loader *loader = NULL;
    fl_status status = fl_loader_create(rows, &options, &loader, error);
    if (status == FL_OK)
        status = measure(loader, given, error);
    fl_loader_release(loader);
    fl_dataset_release(rows);
    return status;
}

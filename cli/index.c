#include "cli.h"

/* Opening has indexed what it needs, and a globally shuffled loader does the rest. */
fl_status run_index(fl_dataset *dataset, const settings *given, fl_error *error) {
    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = 1;
    options.shuffle = FL_SHUFFLE_GLOBAL;
    options.shard = false;
    options.threads = given->threads;
    options.monitor = terminal_monitor;
    fl_loader *loader = NULL;
    fl_status status = fl_loader_create(dataset, &options, &loader, error);
    fl_loader_release(loader);
    clear_progress();
    TRY(status);
    long long rows = fl_dataset_rows(dataset);
    if (given->json)
        return print_json(json_pack("{s:I}", "rows", rows), error);
    printf("%lld rows are ready for a global shuffle\n", rows);
    return FL_OK;
}

#include <stdlib.h>
#include <unistd.h>

#include "cli.h"

/* Opening has indexed what it needs, and a globally shuffled loader does the rest. */
static fl_status index_columns(fl_dataset *dataset, fl_names columns, int64_t threads,
                               fl_error *error) {
    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = 1;
    options.columns = columns;
    options.shuffle = FL_SHUFFLE_GLOBAL;
    options.shard = false;
    options.threads = threads;
    options.memory_limit = sysconf(_SC_PHYS_PAGES) / 2 * sysconf(_SC_PAGESIZE);
    options.monitor = terminal_monitor;
    fl_loader *loader = NULL;
    fl_status status = fl_loader_create(dataset, &options, &loader, error);
    fl_loader_release(loader);
    clear_progress();
    return status;
}

fl_status run_index(fl_dataset *dataset, const settings *given, fl_error *error) {
    const char **names = (const char **)calloc((size_t)fl_dataset_columns(dataset), sizeof *names);
    if (!names)
        return fail(error, FL_ERROR_MEMORY, "out of memory");
    size_t count = 0;
    for (int i = 0; i < fl_dataset_columns(dataset); i++)
        if (fl_dataset_field(dataset, i).dtype >= FL_TEXT)
            names[count++] = fl_dataset_field(dataset, i).name;
    fl_status status =
        count > 0 ? index_columns(dataset, (fl_names){names, count}, given->threads, error) : FL_OK;
    free((void *)names);
    TRY(status);
    long long rows = fl_dataset_rows(dataset);
    if (given->json)
        return print_json(json_pack("{s:I}", "rows", rows), error);
    printf("%lld rows are ready for a global shuffle\n", rows);
    return FL_OK;
}

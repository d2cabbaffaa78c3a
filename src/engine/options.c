/* From a loader's options to its plan, its order and its pacing. */
#include "base/numbers.h"
#include "engine/loader.h"
#include "engine/ranks.h"

enum { MAX_THREADS = 1024, MOST_BLOCKS_IN_WINDOW = 64, FEWEST_BLOCKS_THAT_MIX = 8 };

/* A constant, because the order must not depend on the machine's memory. */
#define WINDOW_BYTES FL_GIB

#define REFUSE(error, ...) FL_FAIL(error, FL_ERROR_ARGUMENT, __VA_ARGS__)

static fl_status check_range(const char *name, int64_t value, int64_t low, int64_t high,
                             fl_error *error) {
    if (value < low || value > high)
        return REFUSE(error, "%s must be at %s %lld, not %lld", name,
                      value < low ? "least" : "most", (long long)(value < low ? low : high),
                      (long long)value);
    return FL_OK;
}

static fl_status check_unless_auto(const char *name, int64_t value, int64_t low, int64_t high,
                                   fl_error *error) {
    return value == FL_AUTO ? FL_OK : check_range(name, value, low, high, error);
}

static fl_status check_options(const fl_loader_options *options, fl_error *error) {
    FL_TRY(check_range("batch_size", options->batch_size, 1, INT32_MAX, error));
    FL_TRY(check_range("shuffle", options->shuffle, FL_SHUFFLE_NONE, FL_SHUFFLE_LOCAL, error));
    if ((options->rank == FL_AUTO) != (options->world_size == FL_AUTO))
        return REFUSE(error, "give both rank and world_size, or neither");
    FL_TRY(check_unless_auto("world_size", options->world_size, 1, FL_MAX_RANKS, error));
    FL_TRY(check_unless_auto("rank", options->rank, 0, options->world_size - 1, error));
    FL_TRY(check_unless_auto("threads", options->threads, 1, MAX_THREADS, error));
    FL_TRY(check_unless_auto("prefetch", options->prefetch, 1, 1 << 20, error));
    FL_TRY(check_unless_auto("memory_limit", options->memory_limit, 0, FL_HUGE_SIZE, error));
    FL_TRY(check_unless_auto("max_errors", options->max_errors, 0, INT64_MAX, error));
    if (!(options->max_error_share >= 0 && options->max_error_share <= 1))
        return REFUSE(error, "max_errors must be a whole number or a share from 0 to 1, not %g",
                      options->max_error_share);
    if (options->drop_last && options->pad_last)
        return REFUSE(error, "drop_last and pad_last cannot both be set");
    return FL_OK;
}

/* `valid` is not the dataset's, so it is kept out of the plan. */
static fl_status list_columns(const fl_dataset *dataset, const fl_loader_options *options,
                              fl_strings *names, int *valid_at, fl_error *error) {
    bool marks_rows = options->pad_last || options->replace_bad_rows;
    bool chosen = options->columns.items != NULL;
    fl_names columns = chosen ? options->columns : fl_strings_view(&dataset->schema.names);
    if (chosen && columns.count == 0)
        return REFUSE(error, "columns must name at least one column");
    if (marks_rows && fl_schema_find(&dataset->schema, "valid") >= 0)
        return REFUSE(error, "pad_last and on_error=\"replace\" add a column \"valid\", but the "
                             "dataset has one; rename it");
    *valid_at = marks_rows && !chosen ? (int)columns.count : FL_NONE;
    for (size_t i = 0; i < columns.count; i++) {
        if (marks_rows && *valid_at == FL_NONE && strcmp(columns.items[i], "valid") == 0)
            *valid_at = (int)i;
        else
            FL_TRY(fl_strings_add(names, columns.items[i], error));
    }
    return FL_OK;
}

static fl_status choose_plan(fl_job_settings *job, fl_dataset *dataset,
                             const fl_loader_options *options, fl_error *error) {
    fl_strings names = {0};
    fl_status status = list_columns(dataset, options, &names, &job->valid_at, error);
    if (status == FL_OK)
        status = fl_plan_create(dataset, fl_strings_view(&names), &job->plan, error);
    fl_strings_free(&names);
    return status;
}

static void choose_window(fl_loader *loader, const fl_dataset *dataset) {
    fl_order *order = &loader->order;
    order->block_starts = loader->block_starts.data;
    order->block_count = (int64_t)FL_VECTOR_COUNT(&loader->block_starts, int64_t) - 1;
    int64_t block_rows = fl_divide_up(dataset->rows, order->block_count);
    int64_t block_bytes = fl_max(fl_size_product(block_rows, dataset->row_bytes), 1);
    int64_t blocks = fl_clamp(WINDOW_BYTES / block_bytes, 1, MOST_BLOCKS_IN_WINDOW);
    order->window = fl_size_product(blocks, block_rows);
    if (order->shuffle == FL_SHUFFLE_AUTO)
        order->shuffle = FL_SHUFFLE_WINDOW;

    int64_t mixed = fl_min(blocks, fl_divide_up(order->block_count, order->world_size));
    if (fl_order_has_stints(order) && mixed < fl_min(FEWEST_BLOCKS_THAT_MIX, order->block_count))
        fl_vector_print(fl_loader_warn(loader, FL_WARNING_SMALL_WINDOW),
                        "the shuffle window holds only %lld of the data's %lld blocks, so batches "
                        "will be poorly mixed if the data is sorted; pass shuffle=\"global\" or "
                        "write the data in smaller blocks",
                        (long long)mixed, (long long)order->block_count);
}

static fl_status choose_order(fl_loader *loader, const fl_dataset *dataset, const fl_ranks *ranks,
                              const fl_loader_extras *extras, fl_error *error) {
    const fl_loader_options *options = &loader->options;
    fl_order *order = &loader->order;
    *order = (fl_order){
        .first_row = extras->first_row,
        .rows = extras->rows,
        .shuffle = options->shuffle,
        .seed = options->seed,
        .batch_size = options->batch_size,
        .rank = ranks->rank,
        .world_size = ranks->world_size,
        .tail = options->pad_last ? FL_TAIL_PAD : FL_TAIL_SPREAD,
    };
    if (options->drop_last)
        order->tail = FL_TAIL_DROP;
    if (order->rows == 0 && !extras->single_pass)
        return REFUSE(error, "the dataset has no rows");
    if (options->drop_last && order->rows < order->world_size * order->batch_size)
        return REFUSE(error,
                      "drop_last=True would drop all %lld rows, since one step takes %lld; lower "
                      "batch_size or pass pad_last=True instead",
                      (long long)order->rows, (long long)(order->world_size * order->batch_size));
    FL_TRY(fl_dataset_blocks(dataset, &loader->block_starts, error));
    if (loader->block_starts.size > 0 && dataset->rows > 0)
        choose_window(loader, dataset);
    if (order->shuffle == FL_SHUFFLE_AUTO)
        order->shuffle = FL_SHUFFLE_GLOBAL;
    return FL_OK;
}

fl_status fl_loader_configure(fl_loader *loader, fl_dataset *dataset,
                              const fl_loader_options *options, const fl_loader_extras *extras,
                              fl_error *error) {
    loader->options = (fl_loader_options)FL_LOADER_OPTIONS;
    FL_TRY(fl_options_merge(&loader->options, sizeof loader->options, options, error));
    FL_TRY(check_options(&loader->options, error));
    fl_engine_settings *settings = &loader->settings;
    FL_TRY(choose_plan(&settings->job, dataset, &loader->options, error));
    loader->options.columns = (fl_names){0};
    fl_ranks ranks;
    FL_TRY(fl_ranks_find(&loader->options, &ranks, error));
    FL_TRY(choose_order(loader, dataset, &ranks, extras, error));
    FL_TRY(fl_pacing_choose(&loader->options, settings->job.plan, &loader->order,
                            ranks.on_this_machine, &settings->pacing, error));
    settings->job.replace_bad_rows = loader->options.replace_bad_rows;
    settings->job.threads = settings->pacing.threads;
    settings->allocator = extras->allocator;
    settings->single_pass = extras->single_pass;
    return FL_OK;
}

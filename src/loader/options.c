/* Checks a loader's options, and chooses its plan and its order from them. */
#include "base/numbers.h"
#include "dataset/alternatives.h"
#include "loader/loader.h"
#include "loader/ranks.h"
#include "loader/remote/remote.h"

enum { MAX_THREADS = 1024 };

static fl_status check_range(const char *name, int64_t value, int64_t low, int64_t high,
                             fl_error *error) {
    if (value < low || value > high)
        return FL_REFUSE(error, "%s must be at %s %lld, not %lld", name,
                         value < low ? "least" : "most", (long long)(value < low ? low : high),
                         (long long)value);
    return FL_OK;
}

static fl_status check_unless_auto(const char *name, int64_t value, int64_t low, int64_t high,
                                   fl_error *error) {
    return value == FL_AUTO ? FL_OK : check_range(name, value, low, high, error);
}

static fl_status check_bucket_options(const fl_loader_options *options, fl_error *error) {
    FL_TRY(check_unless_auto("max_size", options->max_size, 1, FL_HUGE_SIZE, error));
    if (!options->bucket_by && (options->max_size != FL_AUTO || options->bucket_key))
        return FL_REFUSE(error, "%s needs bucket_by, which names the column that it is for",
                         options->bucket_key ? "bucket_key" : "max_size");
    if (options->bucket_by && fl_shuffle_has_lanes(options->shuffle))
        return FL_REFUSE(
            error, "bucket_by takes each batch's rows from all over the dataset, so it cannot "
                   "keep to a window or to a rank's own rows; pass shuffle=True, and call "
                   "materialize() on the dataset if it has no cheap random access");
    return FL_OK;
}

static fl_status check_options(const fl_loader_options *options, fl_error *error) {
    FL_TRY(check_range("batch_size", options->batch_size, 1, INT32_MAX, error));
    FL_TRY(check_range("shuffle", options->shuffle, FL_SHUFFLE_NONE, FL_SHUFFLE_LOCAL, error));
    if ((options->rank == FL_AUTO) != (options->world_size == FL_AUTO))
        return FL_REFUSE(error, "give both rank and world_size, or neither");
    FL_TRY(check_unless_auto("world_size", options->world_size, 1, FL_MAX_RANKS, error));
    FL_TRY(check_unless_auto("rank", options->rank, 0, options->world_size - 1, error));
    FL_TRY(check_unless_auto("threads", options->threads, 1, MAX_THREADS, error));
    FL_TRY(check_unless_auto("prefetch", options->prefetch, 1, 1 << 20, error));
    FL_TRY(check_unless_auto("memory_limit", options->memory_limit, 0, FL_HUGE_SIZE, error));
    FL_TRY(check_unless_auto("max_errors", options->max_errors, 0, INT64_MAX, error));
    if (!(options->max_error_share >= 0 && options->max_error_share <= 1))
        return FL_REFUSE(error, "max_errors must be a whole number or a share from 0 to 1, not %g",
                         options->max_error_share);
    if (options->drop_last && options->pad_last)
        return FL_REFUSE(error, "drop_last and pad_last cannot both be set");
    return check_bucket_options(options, error);
}

static fl_shuffle choose_shuffle(const fl_dataset *dataset, const fl_loader_options *options) {
    if (options->shuffle != FL_SHUFFLE_AUTO)
        return options->shuffle;
    return dataset->prefers_blocks && !options->bucket_by ? FL_SHUFFLE_WINDOW : FL_SHUFFLE_GLOBAL;
}

static fl_status choose_plan(fl_loader *loader, fl_dataset *dataset, fl_error *error) {
    const fl_loader_options *options = &loader->options;
    const fl_batch_layout *layout = loader->settings.job.layout;
    fl_plan_options wanted = {
        .columns = fl_strings_view(&layout->outputs),
        .scales_on_device = options->defer_scaling && !layout->collate_fn,
        .collated = loader->extras.collated.count > 0 ? loader->extras.collated
                                                      : fl_strings_view(&layout->collated),
        /* Buckets scatter the rows even without a shuffle. */
        .shuffle = options->bucket_by ? FL_SHUFFLE_GLOBAL : choose_shuffle(dataset, options),
        .is_one_batch = loader->extras.rows <= options->batch_size,
        .visits_ids = loader->extras.visits_ids,
        .workers = loader->extras.front.workers,
        .last_executor = layout->collate_fn ? &layout->collate_fn->executor : NULL,
    };
    fl_dataset *complete = fl_dataset_retain(dataset);
    fl_status status =
        fl_dataset_add_alternatives(&complete, wanted.columns, FL_KEEP_LISTED, error);
    if (status == FL_OK)
        status = fl_plan_create(complete, &wanted, &loader->settings.job.plan, error);
    if (status == FL_OK && fl_workers_make_batches(wanted.workers))
        status = fl_loader_delegate(loader, &wanted, error);
    fl_dataset_release(complete);
    return status;
}

static fl_order choose_order(const fl_loader *loader) {
    const fl_loader_options *options = &loader->options;
    const fl_plan *plan = loader->settings.job.plan;
    fl_tail tail = options->pad_last ? FL_TAIL_PAD : FL_TAIL_SPREAD;
    return (fl_order){
        .tree = &plan->tree,
        .first_row = loader->extras.first_row,
        .rows = loader->extras.rows,
        .shuffle = choose_shuffle(plan->dataset, options),
        .seed = options->seed,
        .batch_size = options->batch_size,
        .tail = options->drop_last ? FL_TAIL_DROP : tail,
        .window = fl_shuffle_tree_choose_window(&plan->tree, plan->dataset->row_bytes),
    };
}

fl_status fl_loader_configure(fl_loader *loader, fl_dataset *dataset,
                              const fl_loader_options *options, fl_error *error) {
    loader->options = (fl_loader_options)FL_LOADER_OPTIONS;
    FL_TRY(fl_options_merge(&loader->options, sizeof loader->options, options, error));
    const fl_loader_extras *extras = &loader->extras;
    fl_engine_settings *settings = &loader->settings;
    *settings = (fl_engine_settings){
        .job.maker = extras->maker ? extras->maker : &fl_route_maker,
        .job.replace_bad_rows = loader->options.replace_bad_rows,
        .job.keeps_nulls = extras->keeps_nulls,
        .job.naming_level = extras->naming_level,
        .allocator = extras->allocator,
        .stops_at_epoch_end = extras->stops_at_epoch_end,
        .skips_loader_states = extras->skips_loader_states,
    };
    fl_batch_maker_retain(settings->job.maker);
    if (loader->options.allocator.allocate)
        FL_TRY(fl_output_allocator_create(&loader->options.allocator,
                                          &settings->job.output_allocator, error));
    FL_TRY(check_options(&loader->options, error));
    FL_TRY(
        fl_batch_layout_create(&dataset->schema, &loader->options, &settings->job.layout, error));
    settings->job.layout->keeps_shapes = extras->is_part_of_call && !extras->front.collate_fn;
    if (extras->front.collate_fn)
        FL_TRY(fl_callback_step_create(extras->front.collate_fn, &settings->job.layout->collate_fn,
                                       error));
    FL_TRY(choose_plan(loader, dataset, error));
    FL_TRY(fl_batch_layout_bind(settings->job.layout, settings->job.plan, error));
    loader->options.columns = (fl_names){0};
    loader->options.collate = NULL;
    loader->options.collate_count = 0;
    loader->extras.front.collate_fn = NULL;
    loader->extras.collated = (fl_names){0};
    if (extras->rows == 0 && !extras->is_part_of_call)
        return FL_REFUSE(error, "the dataset has no rows");
    loader->order = choose_order(loader);
    return FL_OK;
}

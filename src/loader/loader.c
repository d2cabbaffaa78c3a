#include "loader/loader.h"

#include <stdlib.h>

#include "base/input_limits.h"
#include "base/numbers.h"
#include "base/threads/cancel_scope.h"
#include "base/threads/fork.h"
#include "order/buckets/buckets.h"
#include "order/buckets/step_list.h"

/* It is usual to look at a batch or two before training, and that deserves no warning. */
enum { LONGEST_PEEK = 2, RESTARTS_TO_WARN_AT = 3 };

void fl_loader_lock(fl_loader *loader) {
    if (loader->generation != fl_process_generation()) {
        /* The parent's engine has no threads here and may be in any state, so it is left alone. */
        loader->generation = fl_process_generation();
        fl_lock_init(&loader->lock);
        loader->engine = NULL;
        loader->engine_in_step = false;
    }
    fl_lock_acquire(&loader->lock);
}

void fl_loader_unlock(fl_loader *loader) { fl_lock_release(&loader->lock); }

fl_vector *fl_loader_warn(fl_loader *loader, fl_warning kind) {
    if (loader->warned[kind])
        return NULL;
    loader->warned[kind] = true;
    return &loader->warnings[kind];
}

bool fl_loader_next_warning(fl_loader *loader, fl_error *warning) {
    fl_loader_lock(loader);
    fl_vector *text = loader->warnings;
    while (text < loader->warnings + FL_WARNING_COUNT && !text->data)
        text++;
    bool found = text < loader->warnings + FL_WARNING_COUNT;
    if (found) {
        fl_error_set(warning, FL_OK, "%s", (const char *)text->data);
        fl_vector_free(text);
    }
    fl_loader_unlock(loader);
    return found;
}

void fl_loader_pause(fl_loader *loader) {
    if (loader->engine && !loader->closed)
        fl_engine_pause(loader->engine);
    loader->engine_in_step = false;
}

void fl_loader_move_to(fl_loader *loader, fl_epoch *epoch) {
    fl_epoch_release(loader->epoch);
    loader->epoch = epoch;
    loader->step = 0;
    loader->restarts = 0;
    loader->active = NULL;
}

static bool draws_rows(const fl_shuffle_tree *tree) {
    for (int64_t i = 0; tree->parts && i < tree->portions.sources; i++)
        if (draws_rows(&tree->parts[i]))
            return true;
    return tree->draws != NULL;
}

/* Returns where to warn that batches are repeated, or NULL. An order that is the same in every
 * epoch is meant to repeat them. */
static fl_vector *warn_of_repeats(fl_loader *loader) {
    bool is_shuffled = loader->order.shuffle != FL_SHUFFLE_NONE || draws_rows(loader->order.tree);
    return is_shuffled ? fl_loader_warn(loader, FL_WARNING_ABANDONED) : NULL;
}

void fl_loader_rewind(fl_loader *loader) {
    FL_ASSERT(fl_lock_is_held(&loader->lock));
    if (loader->step == 0)
        return;
    loader->step = 0;
    loader->engine_in_step = false;
    fl_vector *warning = ++loader->restarts == RESTARTS_TO_WARN_AT ? warn_of_repeats(loader) : NULL;
    if (warning)
        fl_vector_print(warning,
                        "epoch %lld has been left unfinished %d times, and each time starts "
                        "again with the same rows; call set_epoch before each pass for new ones",
                        (long long)fl_epoch_number(loader->epoch), RESTARTS_TO_WARN_AT);
}

void fl_loader_start_over(fl_loader *loader) {
    fl_vector *warning =
        loader->step > LONGEST_PEEK && !loader->epoch_was_named ? warn_of_repeats(loader) : NULL;
    if (warning)
        fl_vector_print(warning,
                        "epoch %lld was left unfinished after %lld batches, so the same batches "
                        "now come again; call set_epoch before each pass for new ones",
                        (long long)fl_epoch_number(loader->epoch), (long long)loader->step);
    loader->epoch_was_named = false;
    fl_loader_rewind(loader);
}

static void warn_of_repeated_rows(fl_loader *loader, const fl_position *from) {
    int64_t repeated = fl_epoch_repeated_rows(loader->epoch);
    fl_vector *warning = repeated > 0 ? fl_loader_warn(loader, FL_WARNING_REPEATED_ROWS) : NULL;
    if (warning)
        fl_vector_print(
            warning,
            "the rows left in epoch %lld (%lld) cannot give each of %lld ranks a batch at "
            "every step, so the last step repeats %lld; pass drop_last=True to leave that "
            "step out, or pad_last=True to have the repeats marked",
            (long long)from->epoch, (long long)(loader->order.rows - from->rows),
            (long long)loader->order.world_size, (long long)repeated);
}

fl_status fl_loader_jump_to(fl_loader *loader, const fl_order *order, const fl_position *position,
                            fl_error *error) {
    fl_epoch *epoch;
    FL_TRY(fl_epoch_create(order, position, &epoch, error));
    loader->order = *order;
    fl_loader_move_to(loader, epoch);
    warn_of_repeated_rows(loader, position);
    fl_epoch_release(loader->latest);
    loader->latest = fl_epoch_retain(epoch);
    loader->latest_step = 0;
    fl_loader_pause(loader);
    return FL_OK;
}

static fl_status take_ranks(fl_loader *loader, const fl_ranks *ranks, fl_error *error) {
    fl_rank_share share;
    FL_TRY(fl_loader_share_out(loader, ranks, &share, error));
    if (share.order.rank != loader->order.rank ||
        share.order.world_size != loader->order.world_size) {
        fl_position position = {0};
        if (loader->epoch)
            fl_epoch_position(loader->epoch, 0, &position);
        FL_TRY(fl_loader_jump_to(loader, &share.order, &position, error));
    }
    loader->steps = share.steps;
    loader->settings.pacing = share.pacing;
    loader->settings.job.call_size = share.pacing.call_size;
    if (loader->engine && !loader->closed) {
        fl_engine_close(loader->engine);
        fl_engine_release(loader->engine);
        loader->engine = NULL;
        loader->engine_in_step = false;
    }
    return FL_OK;
}

fl_status fl_loader_follow_ranks(fl_loader *loader, bool insist, fl_error *error) {
    fl_ranks job = loader->job_ranks, ranks;
    FL_TRY(fl_ranks_find(&loader->options, &loader->framework, insist, &job, error));
    FL_TRY(fl_ranks_split(&loader->options, &job, loader->part, &ranks, error));
    if (ranks.rank != loader->order.rank || ranks.world_size != loader->order.world_size ||
        ranks.on_machine != loader->ranks.on_machine)
        FL_TRY(take_ranks(loader, &ranks, error));
    loader->job_ranks = job;
    loader->ranks = ranks;
    return FL_OK;
}

fl_status fl_loader_detect_ranks(fl_loader *loader, const fl_ranks *framework, fl_ranks *out,
                                 fl_error *error) {
    if (framework)
        FL_TRY(fl_ranks_check(framework, error));
    fl_loader_lock(loader);
    if (framework) {
        loader->framework = *framework;
        loader->framework.origin[sizeof framework->origin - 1] = '\0';
    }
    fl_status status = fl_loader_follow_ranks(loader, false, error);
    if (status == FL_OK)
        *out = loader->ranks;
    fl_loader_unlock(loader);
    return status;
}

fl_status fl_loader_split_rank(fl_loader *loader, int64_t part, int64_t parts, fl_error *error) {
    if (part < 0 || part >= parts || parts > FL_MAX_RANKS)
        return FL_REFUSE(error, "there is no part %lld of %lld", (long long)part, (long long)parts);
    fl_loader_lock(loader);
    loader->part = (fl_rank_part){part, parts};
    fl_loader_unlock(loader);
    return FL_OK;
}

static fl_status set_up(fl_loader *loader, fl_dataset *dataset, fl_error *error) {
    if (loader->options.bucket_by)
        FL_TRY(loader->extras.find_buckets(loader, dataset, error));
    loader->options.bucket_by = loader->options.bucket_key = NULL;
    FL_TRY(fl_loader_follow_ranks(loader, false, error));
    return fl_loader_prepare(loader, error);
}

static fl_status set_up_with_monitor(fl_loader *loader, fl_dataset *dataset, fl_error *error) {
    if (loader->extras.is_part_of_call && !loader->options.monitor.progress)
        return set_up(loader, dataset, error);
    fl_cancel_scope before =
        fl_cancel_scope_swap((fl_cancel_scope){.monitor = &loader->options.monitor});
    fl_status status = set_up(loader, dataset, error);
    fl_cancel_scope_swap(before);
    return status;
}

fl_status fl_loader_create_with(fl_dataset *dataset, const fl_loader_options *options,
                                const fl_loader_extras *extras, fl_loader **out, fl_error *error) {
    fl_loader *loader = calloc(1, sizeof *loader);
    if (!loader) {
        fl_loader_options given = FL_LOADER_OPTIONS;
        if (fl_options_merge(&given, sizeof given, options, NULL) == FL_OK &&
            given.allocator.destroy)
            given.allocator.destroy(given.allocator.context);
        return FL_OUT_OF_MEMORY(error);
    }
    loader->generation = fl_process_generation();
    fl_lock_init(&loader->lock);
    loader->job_ranks = loader->ranks = FL_ONLY_RANK;
    loader->part = FL_WHOLE_RANK;
    loader->extras = *extras;
    fl_status status = fl_loader_configure(loader, dataset, options, error);
    if (status == FL_OK)
        status = fl_limits_read(error);
    if (status == FL_OK)
        status = set_up_with_monitor(loader, dataset, error);
    if (status != FL_OK) {
        fl_loader_release(loader);
        return status;
    }
    *out = loader;
    return FL_OK;
}

void fl_loader_close(fl_loader *loader) {
    fl_loader_lock(loader);
    fl_engine *engine = loader->closed ? NULL : loader->engine;
    fl_batch_maker *maker = loader->settings.job.maker;
    loader->settings.job.maker = NULL;
    loader->closed = true;
    fl_loader_unlock(loader);
    /* This comes first, because it ends the calls that the engine would otherwise wait for. */
    if (loader->settings.job.plan && !loader->extras.is_part_of_call)
        fl_workers_stop(loader->settings.job.plan->workers);
    if (engine)
        fl_engine_close(engine);
    fl_batch_maker_release(maker);
}

void fl_loader_release(fl_loader *loader) {
    if (!loader || !fl_reference_drop(&loader->references))
        return;
    fl_loader_close(loader);
    fl_engine_release(loader->engine);
    fl_epoch_release(loader->epoch);
    fl_epoch_release(loader->latest);
    fl_buckets_release(loader->order.bucketing.buckets);
    fl_plan_release(loader->settings.job.plan);
    fl_batch_layout_release(loader->settings.job.layout);
    fl_output_allocator_release(loader->settings.job.output_allocator);
    fl_vector_free(&loader->replaced_slots);
    fl_stats_free(&loader->stats);
    for (int i = 0; i < FL_WARNING_COUNT; i++)
        fl_vector_free(&loader->warnings[i]);
    fl_lock_destroy(&loader->lock);
    free(loader);
}

int64_t fl_loader_batches(fl_loader *loader) {
    fl_loader_lock(loader);
    const fl_step_list *list = fl_epoch_list(loader->epoch);
    int64_t steps = list ? list->steps_in_whole_epoch : loader->steps;
    fl_loader_unlock(loader);
    return steps;
}

int64_t fl_loader_epoch(fl_loader *loader) {
    fl_loader_lock(loader);
    int64_t epoch = fl_epoch_number(loader->epoch);
    fl_loader_unlock(loader);
    return epoch;
}

uint64_t fl_loader_fingerprint(fl_loader *loader) {
    const fl_job_settings *job = &loader->settings.job;
    uint64_t hash = job->plan->dataset->fingerprint;
    for (int i = 0; i < fl_schema_count(&job->plan->outputs); i++)
        hash = fl_hash_text(hash, fl_schema_name(&job->plan->outputs, i));
    hash = fl_batch_layout_hash(job->layout, hash);
    fl_loader_lock(loader);
    const fl_order *order = &loader->order;
    int64_t facts[] = {order->shuffle,        (int64_t)order->seed, order->window,
                       order->batch_size,     order->world_size,    order->tail,
                       job->layout->valid_at, job->replace_bad_rows};
    const fl_bucketing *bucketing = &order->bucketing;
    if (bucketing->buckets)
        hash = fl_hash_bytes(fl_hash(hash, bucketing->buckets->hash), &bucketing->limit,
                             sizeof bucketing->limit);
    fl_loader_unlock(loader);
    return fl_hash_bytes(hash, facts, sizeof facts);
}

/* Returns true if a state has put the loader part way through a mix that is counted in rows, and no
 * batch has been handed over since. Such a run is one epoch however often it is stopped, but a
 * trainer such as Lightning counts an epoch for each stop. */
static bool holds_restored_run(const fl_loader *loader) {
    if (!fl_order_can_be_lengthened(&loader->order) || loader->step > 0 || loader->restarts > 0)
        return false;
    fl_position start;
    fl_epoch_position(loader->epoch, 0, &start);
    return start.rows > 0 && !start.is_end;
}

fl_status fl_loader_set_epoch(fl_loader *loader, int64_t epoch, fl_error *error) {
    if (epoch < 0 || epoch > FL_HUGE_SIZE)
        return FL_REFUSE(error, "there is no epoch %lld", (long long)epoch);
    fl_loader_lock(loader);
    loader->epoch_was_named = true;
    fl_status status = FL_OK;
    if (epoch != fl_epoch_number(loader->epoch) && !holds_restored_run(loader))
        status = fl_loader_jump_to(loader, &loader->order, &(fl_position){.epoch = epoch}, error);
    else if (!loader->active)
        fl_loader_rewind(loader);
    fl_loader_unlock(loader);
    return status;
}

fl_status fl_loader_stats(fl_loader *loader, char **json, char **report, fl_error *error) {
    fl_loader_lock(loader);
    fl_stats_view view = {.stats = &loader->stats,
                          .pacing = &loader->settings.pacing,
                          .plan = loader->settings.job.plan,
                          .layout = loader->settings.job.layout,
                          .epoch = loader->latest,
                          .steps = loader->latest_step,
                          .rereads_blocks = loader->warned[FL_WARNING_SLOW_SHUFFLE] ||
                                            loader->warned[FL_WARNING_WASTED_READS]};
    view.engine = loader->engine ? fl_engine_describe(loader->engine) : loader->feeder_report;
    fl_status status = fl_stats_write(&view, json, report, error);
    fl_loader_unlock(loader);
    return status;
}

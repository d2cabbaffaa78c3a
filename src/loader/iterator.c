/* One pass over an epoch: the rules for beginning, ending and abandoning it. */
#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/machine.h"
#include "base/numbers.h"
#include "base/threads/cancel_scope.h"
#include "loader/lock_probe.h"

#define SLOW_BATCH (10 * FL_SECOND)
/* Workers must start, and import the user's libraries, before they can make their first rows. */
#define SLOW_START_OF_WORKERS (30 * FL_SECOND)

struct fl_iterator {
    fl_loader *loader;
    bool begun, has_delivered, ended;
    int64_t asked_at; /* When the next batch was first asked for, or 0 if it has not been. */
    int64_t delivered_at;
};

fl_status fl_loader_iterate(fl_loader *loader, fl_iterator **out, fl_error *error) {
    fl_iterator *iterator = calloc(1, sizeof *iterator);
    if (!iterator)
        return FL_OUT_OF_MEMORY(error);
    fl_reference_add(&loader->references);
    iterator->loader = loader;
    *out = iterator;
    return FL_OK;
}

static fl_status open_scan(fl_dataset *dataset, const fl_loader_extras *extras, int64_t batch_size,
                           uint64_t seed, const fl_monitor *monitor, fl_iterator **out,
                           fl_error *error) {
    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = batch_size;
    options.seed = seed;
    options.shard = false;
    if (monitor)
        options.monitor = *monitor;
    options.memory_limit = fl_machine_memory() / 2;
    fl_loader *loader;
    FL_TRY(fl_loader_create_with(dataset, &options, extras, &loader, error));
    fl_status status = fl_loader_iterate(loader, out, error);
    fl_loader_release(loader);
    return status;
}

fl_status fl_dataset_scan(fl_dataset *dataset, int64_t first, int64_t count, int64_t batch_size,
                          const fl_monitor *monitor, fl_iterator **out, fl_error *error) {
    if (first < 0 || count < 0 || first > dataset->rows - count)
        return FL_FAIL(error, FL_ERROR_RANGE, "there is no row %lld in a dataset of %lld rows",
                       (long long)(first < 0 ? first : fl_max(first, dataset->rows)),
                       (long long)dataset->rows);
    fl_loader_extras extras = fl_one_pass(first, count);
    return open_scan(dataset, &extras, batch_size, 0, monitor, out, error);
}

fl_status fl_dataset_scan_rows(fl_dataset *dataset, const int64_t *rows, int64_t count,
                               uint64_t seed, const fl_monitor *monitor, fl_iterator **out,
                               fl_error *error) {
    fl_dataset *chosen;
    FL_TRY(fl_dataset_take(dataset, rows, count, &chosen, error));
    fl_loader_extras extras = fl_one_pass(0, count);
    extras.naming_level = 1;
    /* Ranks often have equal seeds. Their rows differ, and so must their random steps. */
    seed = fl_hash(seed, chosen->identity);
    fl_status status = open_scan(chosen, &extras, fl_max(count, 1), seed, monitor, out, error);
    fl_dataset_release(chosen);
    return status;
}

void fl_iterator_release(fl_iterator *iterator) {
    if (!iterator)
        return;
    fl_loader *loader = iterator->loader;
    fl_loader_lock(loader);
    if (loader->active == iterator) {
        loader->active = NULL;
        fl_loader_pause(loader);
    }
    fl_loader_unlock(loader);
    fl_loader_release(loader);
    free(iterator);
}

static fl_status begin(fl_iterator *iterator, fl_error *error) {
    fl_loader *loader = iterator->loader;
    FL_TRY(fl_loader_follow_ranks(loader, true, error));
    fl_loader_start_over(loader);
    fl_epoch_release(loader->latest);
    loader->latest = fl_epoch_retain(loader->epoch);
    loader->latest_step = 0;
    loader->errors = 0;
    loader->active = iterator;
    iterator->begun = true;
    iterator->delivered_at = iterator->asked_at;
    return FL_OK;
}

/* Counts one step as handed over. After the last, the loader is at the start of the next epoch. */
static fl_status step_on(fl_iterator *iterator, fl_error *error) {
    fl_loader *loader = iterator->loader;
    int64_t steps = fl_epoch_steps(loader->epoch), done = fl_min(loader->step + 1, steps);
    fl_epoch *next = NULL;
    if (done == steps)
        FL_TRY(fl_epoch_following(loader->epoch, &next, error));
    loader->latest_step = loader->step = done;
    if (next)
        fl_loader_move_to(loader, next);
    iterator->ended = next != NULL;
    return FL_OK;
}

static int64_t errors_allowed(const fl_loader *loader) {
    if (loader->options.max_errors != FL_AUTO)
        return loader->options.max_errors;
    double rows = (double)fl_divide_up(loader->order.rows, loader->order.world_size);
    /* The last factor keeps a rounding error from allowing one more bad row. In floating point,
     * 0.07 * 100 is a little over 7. */
    return (int64_t)ceil(loader->options.max_error_share * rows * (1 - 1e-12));
}

static fl_status count_errors(fl_loader *loader, const fl_job *job, fl_error *error) {
    int64_t errors = loader->errors, rows = fl_epoch_real_rows(job->epoch, job->step);
    for (int64_t slot = 0; job->has_replacements && slot < rows; slot++) {
        const fl_error *cause = fl_job_replacement(job, slot);
        if (!cause)
            continue;
        if (++errors > errors_allowed(loader)) {
            fl_error_copy(error, cause);
            fl_error_append(error,
                            "; that is bad row %lld in this epoch, and max_errors allows %lld",
                            (long long)errors, (long long)errors_allowed(loader));
            return cause->status;
        }
        fl_vector *warning = fl_loader_warn(loader, FL_WARNING_REPLACED);
        if (warning) {
            fl_vector_add_printable(warning, cause->message);
            fl_vector_print(warning, "; another row took its place, marked in \"valid\", and "
                                     "stats() will list any more");
        }
    }
    loader->errors = errors;
    return FL_OK;
}

/* A lack of memory is reported by fl_loader_latest_ids, which alone reads these. */
static void note_replaced_slots(fl_loader *loader, const fl_job *job) {
    fl_vector_free(&loader->replaced_slots);
    for (int64_t slot = 0; job->has_replacements && slot < job->row_count; slot++)
        if (fl_job_replacement(job, slot))
            fl_vector_add(&loader->replaced_slots, &slot, sizeof slot);
}

static void warn_of_overflow(fl_loader *loader, const fl_job *job) {
    fl_vector *warning = job->has_overflowed ? fl_loader_warn(loader, FL_WARNING_OVERFLOW) : NULL;
    if (warning)
        fl_vector_print(warning,
                        "a batch of %lld rows does not fit in memory_limit, which is %s, so it was "
                        "made one row at a time and went beyond the limit; raise "
                        "memory_limit or lower batch_size",
                        (long long)job->row_count,
                        fl_format_size(loader->settings.pacing.memory).text);
}

static fl_status deliver(fl_iterator *iterator, fl_job *job, fl_batch **out, fl_error *error) {
    fl_loader *loader = iterator->loader;
    if (job->phase == FL_JOB_FAILED)
        return fl_error_copy(error, job->failure);
    FL_TRY(count_errors(loader, job, error));
    FL_TRY(step_on(iterator, error));
    fl_vector *warning = job->totals.counters[FL_VALUES_NOT_CACHED] > 0
                             ? fl_loader_warn(loader, FL_WARNING_CACHE_FULL)
                             : NULL;
    if (warning)
        fl_vector_print(warning,
                        "cache() cannot write to the disk, so the rows that it has not kept "
                        "will be made again in every epoch; set FEEDLINE_CACHE_DIR to a folder "
                        "with room or, if the cache has no key, raise its memory");
    note_replaced_slots(loader, job);
    warn_of_overflow(loader, job);
    warning = job->warning ? fl_loader_warn(loader, FL_WARNING_ROW) : NULL;
    if (warning)
        fl_vector_add_printable(warning, job->warning->message);
    int64_t now = fl_now();
    fl_stats_add(&loader->stats, job, now - iterator->asked_at, now - iterator->delivered_at);
    iterator->delivered_at = now;
    iterator->has_delivered = true;
    fl_loader_warn_of_lock(loader);
    *out = job->batch;
    job->batch = NULL;
    return FL_OK;
}

static fl_status take_batch(fl_iterator *iterator, fl_batch **out, fl_error *error) {
    fl_loader *loader = iterator->loader;
    if (!loader->engine)
        FL_TRY(fl_engine_create(&loader->settings, &loader->engine, error));
    if (!loader->engine_in_step)
        fl_engine_seek(loader->engine, loader->epoch, loader->step);
    loader->engine_in_step = true;
    fl_job *job;
    FL_TRY(fl_engine_take(loader->engine, &job, error));
    fl_status status = deliver(iterator, job, out, error);
    bool passed_over =
        loader->extras.skips_failed_batch && job->phase == FL_JOB_FAILED && job->failure->row >= 0;
    if (status != FL_OK && !(passed_over && step_on(iterator, NULL) == FL_OK))
        fl_loader_pause(loader);
    fl_job_destroy(job);
    return status;
}

static fl_status poll_batch(fl_iterator *iterator, fl_batch **out, fl_error *error) {
    fl_loader *loader = iterator->loader;
    FL_ASSERT(fl_lock_is_held(&loader->lock));
    if (iterator->ended)
        return FL_END;
    if (iterator->asked_at == 0)
        iterator->asked_at = fl_now();
    if (loader->closed)
        return FL_REFUSE(error, "the loader is closed");
    if (!iterator->begun)
        FL_TRY(begin(iterator, error));
    if (loader->active != iterator)
        return FL_REFUSE(error,
                         "this iteration was ended by a newer one, by set_epoch, by loading a "
                         "state or by a change of ranks; a loader has one at a time");
    /* With drop_last, a position can leave less than one step. */
    if (fl_epoch_steps(loader->epoch) == 0) {
        FL_TRY(step_on(iterator, error));
        return FL_END;
    }
    fl_status status = take_batch(iterator, out, error);
    bool is_starting = loader->settings.job.plan->workers && loader->stats.batches == 0;
    int64_t patience = is_starting ? SLOW_START_OF_WORKERS : SLOW_BATCH;
    bool slow = status == FL_PENDING && fl_now() - iterator->asked_at > patience;
    fl_vector *warning = slow ? fl_loader_warn(loader, FL_WARNING_SLOW_BATCH) : NULL;
    if (warning) {
        fl_vector_print(warning, "a batch has taken over %d s: ", (int)(patience / FL_SECOND));
        fl_engine_explain_wait(loader->engine, warning);
    }
    return status;
}

fl_status fl_iterator_next(fl_iterator *iterator, int timeout_ms, fl_batch **out, fl_error *error) {
    int64_t deadline = timeout_ms < 0 ? INT64_MAX : fl_now() + timeout_ms * FL_MILLISECOND;
    for (;;) {
        fl_loader_lock(iterator->loader);
        fl_status status = poll_batch(iterator, out, error);
        bool waits = status == FL_PENDING && fl_now() < deadline;
        bool pauses =
            status == FL_OK && timeout_ms != 0 && fl_loader_pauses_for_lock_probe(iterator->loader);
        fl_engine *engine = waits || pauses ? fl_engine_retain(iterator->loader->engine) : NULL;
        bool probes = waits && fl_loader_wants_lock_probe(iterator->loader);
        if (status != FL_PENDING)
            iterator->asked_at = 0;
        fl_loader_unlock(iterator->loader);
        if (pauses) {
            if (fl_sleep(FL_LOCK_PROBE_INTERVAL, NULL) == FL_OK)
                fl_loader_probe_lock(iterator->loader, engine);
            fl_engine_release(engine);
        }
        if (!waits)
            return status;
        fl_engine_wait(engine,
                       fl_min(deadline, fl_now() + (probes ? FL_LOCK_PROBE_INTERVAL : FL_SECOND)));
        if (probes)
            fl_loader_probe_lock(iterator->loader, engine);
        fl_engine_release(engine);
    }
}

bool fl_iterator_next_warning(fl_iterator *iterator, fl_error *warning) {
    fl_loader *loader = iterator->loader;
    fl_loader_lock(loader);
    fl_vector *text = &loader->warnings[FL_WARNING_ROW];
    bool found = text->data != NULL;
    if (found)
        fl_error_set(warning, FL_OK, "%s", (const char *)text->data);
    fl_vector_free(text);
    fl_loader_unlock(loader);
    return found;
}

void fl_iterator_count_hand_over(fl_iterator *iterator) {
    fl_loader *loader = iterator->loader;
    fl_loader_lock(loader);
    if (iterator->has_delivered) {
        int64_t now = fl_now();
        fl_stats_add_hand_over(&loader->stats, now - iterator->delivered_at);
        iterator->delivered_at = now;
    }
    fl_loader_unlock(loader);
}

fl_status fl_iterator_peek(fl_iterator *iterator, int ahead, fl_batch **out, fl_error *error) {
    fl_loader *loader = iterator->loader;
    fl_loader_lock(loader);
    fl_status status = loader->engine_in_step && !loader->closed
                           ? fl_engine_peek(loader->engine, ahead, out, error)
                           : FL_PENDING;
    fl_loader_unlock(loader);
    return status;
}

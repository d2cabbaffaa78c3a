#include "engine/reads/own_reads.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/input_limits.h"
#include "base/numbers.h"
#include "base/threads/cancel_scope.h"
#include "engine/reads/claims.h"

/* A read that takes longer has waited for a device or a server. */
#define QUICK_READ_TIME (FL_MILLISECOND / 5)

enum { READS_IN_SERIES = FL_MOST_ROWS_IN_BUNDLE };

/* The fetcher's `slowness` rises after a run with a slow read, and falls by 1 after any other run.
 * Reads are thus made in series while fewer than one run in five meets a slow read. */
enum { RISE_OF_SLOWNESS = 4, TOO_SLOW_FOR_SERIES = 12, MOST_SLOWNESS = 32 };

typedef struct own_read {
    fl_read_request request;
    struct fl_own_reads *all;
    fl_storage *storage; /* NULL if the read failed before it began. */
    int64_t claim;
    size_t path_offset;
    bool is_sidecar;
    fl_task series; /* The task of the series that begins with this read, if there is one. */

    bool is_submitted; /* The engine's lock guards it. */
    atomic_bool is_over;
    int64_t started, time;
    fl_error *failure;
} own_read;

typedef struct fl_own_reads {
    fl_run *run;
    fl_vector paths;
    _Atomic int64_t unfinished; /* The series and the submitted reads that are not over. */
    atomic_bool met_slow_read;
    own_read reads[]; /* One for each of the run's own claims. */
} fl_own_reads;

static bool is_local(const fl_run *run) {
    return run->next_operation == FL_AT_SOURCE && !run->route->source->is_remote;
}

/* ---- Preparing the requests */

static void set_object(own_read *read, fl_storage *storage, fl_object object) {
    fl_vector *paths = &read->all->paths;
    read->path_offset = paths->size;
    fl_vector_add(paths, object.path, strlen(object.path) + 1);
    read->request.object = object;
    read->storage = storage;
}

static fl_status prepare_for_source(own_read *read, const fl_run *run, fl_error *error) {
    const fl_source *source = run->route->source;
    fl_range range = fl_claim_range(run, read->claim);
    FL_TRY(fl_limit_check(FL_LIMIT_ROW, range.length, "its size", error));
    FL_TRY(fl_buffer_create(read->request.budget, range.length, &read->request.into, error));
    read->request.offset = range.offset;
    read->is_sidecar = range.is_sidecar;
    char path[PATH_MAX];
    set_object(read, source->storage, source->class->locate(source, range.object, path));
    return FL_OK;
}

static fl_status prepare_for_step(own_read *read, const fl_run *run, fl_error *error) {
    const fl_operation *operation = fl_run_operation(run);
    const fl_step *step = fl_operation_step(operation);
    fl_array input =
        fl_column_get(run->job->bound[operation->inputs.first], run->slots[read->claim]);
    fl_storage *storage;
    char *path;
    FL_TRY(step->class->address(step, &input, &storage, &path, error));
    set_object(read, storage, (fl_object){.path = path, .size = FL_UNKNOWN_SIZE});
    free(path);
    return FL_OK;
}

static void prepare(own_read *read, fl_run *run) {
    read->request.budget = run->job->settings->budget;
    read->request.task.priority = run->job->number;
    fl_error error;
    fl_status status = fl_job_check_wanted(run->job, &error);
    if (status == FL_OK)
        status = (run->next_operation == FL_AT_SOURCE ? prepare_for_source
                                                      : prepare_for_step)(read, run, &error);
    if (status != FL_OK)
        read->failure = fl_failure_keep(&error);
}

static void destroy(fl_own_reads *all, int64_t count) {
    if (!all)
        return;
    for (int64_t i = 0; i < count; i++) {
        fl_buffer_release(all->reads[i].request.into);
        fl_failure_free(all->reads[i].failure);
    }
    fl_vector_free(&all->paths);
    free(all);
}

/* Returns NULL if memory ran out. */
static fl_own_reads *prepare_all(fl_run *run) {
    fl_own_reads *all = calloc(1, sizeof *all + (size_t)run->own_claims * sizeof(own_read));
    if (!all)
        return NULL;
    all->run = run;
    atomic_init(&all->unfinished, fl_divide_up(run->own_claims, READS_IN_SERIES));
    own_read *read = all->reads;
    fl_stash stash;
    fl_budget_open_stash(run->job->settings->budget, run->job->stash_bytes, &stash);
    for (int64_t claim = 0; claim < run->claim_count; claim++) {
        if (!fl_claim_is_own(&run->claims[claim]))
            continue;
        read->all = all;
        read->claim = claim;
        prepare(read++, run);
    }
    fl_budget_close_stash(&stash);
    if (all->paths.failed) {
        destroy(all, run->own_claims);
        return NULL;
    }
    for (read = all->reads; read < all->reads + run->own_claims; read++)
        if (read->storage)
            read->request.object.path = (const char *)all->paths.data + read->path_offset;
    return all;
}

/* ---- Finishing */

/* The reads are delivered in order, so timing does not choose the failure that a row reports. */
static void deliver(own_read *read, fl_run *run) {
    run->totals.times[FL_STAGE_READ] += read->time;
    if (read->failure) {
        fl_claim_fail(run, read->claim, read->failure);
        fl_buffer_release(read->request.into);
    } else {
        run->totals.counters[FL_BYTES_READ] += (int64_t)read->request.into->size;
        run->bytes[read->claim] = read->request.into;
    }
    read->request.into = NULL;
}

/* `all` is NULL if the reads could not be prepared. */
static void finish(fl_run *run, fl_own_reads *all) {
    fl_fetcher *fetcher = run->fetcher;
    fl_lock *lock = fetcher->lock;
    int64_t count = run->own_claims;
    for (int64_t i = 0; all && i < count; i++)
        deliver(&all->reads[i], run);
    int change = !all || !is_local(run) ? 0 : all->met_slow_read ? RISE_OF_SLOWNESS : -1;
    fl_lock_acquire(lock);
    fetcher->slowness = (int)fl_clamp(fetcher->slowness + change, 0, MOST_SLOWNESS);
    run->own_reads = NULL;
    fl_fetcher_end_own_reads(fetcher, run);
    fl_lock_release(lock);
    destroy(all, count);
}

static void count_down(fl_own_reads *all) {
    if (atomic_fetch_sub(&all->unfinished, 1) == 1)
        finish(all->run, all);
}

/* ---- Reading */

static void end_read(own_read *read, const fl_error *failure) {
    read->time = fl_now() - read->started;
    atomic_store_explicit(&read->is_over, true, memory_order_relaxed);
    if (!failure)
        return;
    fl_error named = *failure;
    const char *path = read->request.object.path;
    if (read->all->run->next_operation != FL_AT_SOURCE)
        fl_error_prefix(&named, "downloading %s", path);
    else if (read->is_sidecar)
        fl_error_prefix(&named, "%s", path);
    read->failure = fl_failure_keep(&named);
}

static bool can_be_made_here(const own_read *read) {
    return read->storage && fl_storage_is_one_call(read->storage, &read->request);
}

/* Makes the read on this thread. Returns true if it was quick. */
static bool read_here(own_read *read) {
    read->started = fl_now();
    fl_error error;
    fl_cancel_scope before =
        fl_cancel_scope_swap((fl_cancel_scope){.stop = &read->all->run->job->halted});
    fl_status status = fl_storage_read_now(read->storage, &read->request, &error);
    fl_cancel_scope_swap(before);
    end_read(read, status == FL_OK ? NULL : &error);
    if (read->time > QUICK_READ_TIME)
        atomic_store(&read->all->met_slow_read, true);
    return read->time <= QUICK_READ_TIME;
}

static void on_read(fl_read_request *request, const fl_error *failure) {
    own_read *read = FL_CONTAINER(request, own_read, request);
    end_read(read, failure);
    count_down(read->all);
}

/* Gives each read a thread of its own. This takes the engine's lock, so that a cancellation cannot
 * miss a read. */
static void submit_reads(own_read *first, const own_read *end) {
    fl_own_reads *all = first->all;
    fl_fetcher *fetcher = all->run->fetcher;
    int64_t now = fl_now();
    fl_lock_acquire(fetcher->lock);
    for (own_read *read = first; read < end; read++) {
        if (!read->storage)
            continue;
        read->started = now;
        read->request.done = on_read;
        read->is_submitted = true;
        all->unfinished++;
        fl_storage_submit(read->storage, &read->request, fetcher->readers);
        if (atomic_load(&all->run->job->halted))
            fl_storage_cancel(read->storage, &read->request);
    }
    fl_lock_release(fetcher->lock);
}

/* Makes the reads one after another while they are quick, and submits the rest to other threads.
 * This thread makes the last read in any case, since it has nothing else to do. */
static void make_series(own_read *next) {
    fl_own_reads *all = next->all;
    const fl_run *run = all->run;
    own_read *end = next + fl_min(READS_IN_SERIES, all->reads + run->own_claims - next);
    own_read *last = can_be_made_here(end - 1) ? --end : NULL;
    for (bool is_quick = run->reads_in_series; is_quick && next < end && can_be_made_here(next);)
        is_quick = read_here(next++);
    if (next < end)
        submit_reads(next, end);
    if (last)
        read_here(last);
    count_down(all);
}

static void make_later_series(fl_task *task) { make_series(FL_CONTAINER(task, own_read, series)); }

static void fail_for_lack_of_memory(fl_run *run) {
    fl_error error;
    (void)FL_OUT_OF_MEMORY(&error);
    for (int64_t claim = 0; claim < run->claim_count; claim++)
        fl_claim_fail(run, claim, &error);
    finish(run, NULL);
}

static void begin(fl_task *task) {
    fl_run *run = FL_CONTAINER(task, fl_run, task);
    fl_own_reads *all = prepare_all(run);
    if (!all) {
        fail_for_lack_of_memory(run);
        return;
    }
    run->own_reads = all;
    for (int64_t first = READS_IN_SERIES; first < run->own_claims; first += READS_IN_SERIES) {
        all->reads[first].series = (fl_task){.run = make_later_series, .priority = task->priority};
        fl_task_pool_submit(run->fetcher->readers, &all->reads[first].series);
    }
    make_series(all->reads);
}

/* ---- The fetcher's calls */

void fl_own_reads_start(fl_fetcher *fetcher, fl_run *run) {
    run->fetcher = fetcher;
    run->reads_in_series = is_local(run) && fetcher->slowness < TOO_SLOW_FOR_SERIES;
    run->task.run = begin;
    fl_task_pool_submit(fetcher->readers, &run->task);
}

/* A read that was not submitted heeds its job's `halted` instead. */
void fl_own_reads_cancel(fl_run *run) {
    fl_own_reads *all = run->own_reads;
    for (int64_t i = 0; all && i < run->own_claims; i++)
        if (all->reads[i].is_submitted && !all->reads[i].is_over)
            fl_storage_cancel(all->reads[i].storage, &all->reads[i].request);
}

const char *fl_own_reads_pending_path(const fl_run *run) {
    const fl_own_reads *all = run->own_reads;
    for (int64_t i = 0; all && i < run->own_claims; i++)
        if (all->reads[i].storage && !all->reads[i].is_over)
            return all->reads[i].request.object.path;
    return NULL;
}

/* The buffers go straight to the budget, where the reader threads can have them again. */
void fl_own_reads_release(fl_run *run) {
    int64_t count = 0;
    for (int64_t i = 0; count < run->own_claims; i++)
        if (fl_claim_is_own(&run->claims[i]))
            run->bytes[count++] = run->bytes[i];
    for (int64_t first = 0; first < count; first += READS_IN_SERIES)
        fl_buffers_release(run->bytes + first, (int)fl_min(count - first, READS_IN_SERIES));
    run->own_claims = 0;
}

#include "engine/fetcher.h"

#include <stdlib.h>

#include "base/clock.h"

typedef struct fl_fetch {
    fl_read read; /* `into` is the result, once it is complete */
    fl_fetcher *fetcher;
    const fl_source *source;
    int64_t block;
    fl_task unpacking;
    int64_t started;
    fl_totals cost;
    fl_error *failure;

    bool complete, listed;
    int64_t claims;
    int64_t interested; /* the waiting claims whose jobs still want it */
    fl_claim *waiting;
    fl_link link; /* in `reading`, then in `idle_blocks` while it has no claims */
    struct fl_fetch *next_in_bucket;
    char path[];
} fl_fetch;

void fl_fetcher_init(fl_fetcher *fetcher, pthread_mutex_t *lock, void (*resume)(fl_run *run)) {
    *fetcher = (fl_fetcher){.lock = lock, .resume = resume};
    fl_list_init(&fetcher->reading);
    fl_list_init(&fetcher->idle_blocks);
}

/* Where the block is, or would go, in the table. */
static fl_fetch **find_block(fl_fetcher *fetcher, const fl_source *source, int64_t block) {
    fl_fetch **place =
        &fetcher->blocks[fl_hash(source->identity, (uint64_t)block) % FL_BLOCK_BUCKETS];
    while (*place && ((*place)->source != source || (*place)->block != block))
        place = &(*place)->next_in_bucket;
    return place;
}

static void unlist(fl_fetch *fetch) {
    if (fetch->listed)
        *find_block(fetch->fetcher, fetch->source, fetch->block) = fetch->next_in_bucket;
    fetch->listed = false;
}

static void destroy_fetch(fl_fetch *fetch) {
    unlist(fetch);
    fl_buffer_release(fetch->read.into);
    fl_failure_free(fetch->failure);
    free(fetch);
}

void fl_fetcher_set_idle_limit(fl_fetcher *fetcher, int64_t bytes) {
    fetcher->idle_limit = bytes;
    while (!fl_list_empty(&fetcher->idle_blocks) && (fetcher->idle_bytes > bytes || bytes == 0)) {
        fl_fetch *oldest = FL_CONTAINER(fl_list_pop(&fetcher->idle_blocks), fl_fetch, link);
        fetcher->idle_bytes -= (int64_t)oldest->read.into->size;
        destroy_fetch(oldest);
    }
}

static void finish_waiting(fl_fetcher *fetcher, fl_run *run) {
    if (--run->reads_pending == 0)
        fetcher->resume(run);
}

static void complete_fetch(fl_fetch *fetch, const fl_error *failure) {
    fl_fetcher *fetcher = fetch->fetcher;
    if (failure)
        fetch->failure = fl_failure_keep(failure);
    pthread_mutex_t *lock = fetcher->lock;
    pthread_mutex_lock(lock);
    fetch->complete = true;
    fl_list_remove(&fetch->link);
    if (failure)
        unlist(fetch);
    fl_totals_add(&fetch->waiting->run->totals, &fetch->cost);
    for (fl_claim *claim = fetch->waiting; claim; claim = claim->next_waiting)
        finish_waiting(fetcher, claim->run);
    fetcher->in_flight--;
    pthread_mutex_unlock(lock);
}

static void unpack_block(fl_task *task) {
    fl_fetch *fetch = FL_CONTAINER(task, fl_fetch, unpacking);
    int64_t start = fl_now();
    fl_buffer *unpacked = NULL;
    fl_error error;
    fl_status status = fetch->source->class->unpack(fetch->source, fetch->block, fetch->read.into,
                                                    fetch->fetcher->budget, &unpacked, &error);
    fl_buffer_release(fetch->read.into);
    fetch->read.into = unpacked;
    fetch->cost.times[FL_STAGE_DECODE] = fl_now() - start;
    complete_fetch(fetch, status == FL_OK ? NULL : &error);
}

static void on_read(fl_read *read, const fl_error *failure) {
    fl_fetch *fetch = FL_CONTAINER(read, fl_fetch, read);
    fetch->cost.times[FL_STAGE_READ] = fl_now() - fetch->started;
    fetch->cost.bytes_read = failure ? 0 : (int64_t)read->into->size;
    if (failure || fetch->block == FL_UNSHARED || !fetch->source->class->unpack) {
        complete_fetch(fetch, failure);
        return;
    }
    /* Under the lock, because the engine may be gone as soon as the last fetch is complete. */
    pthread_mutex_t *lock = fetch->fetcher->lock;
    pthread_mutex_lock(lock);
    fetch->unpacking = (fl_task){.run = unpack_block, .priority = read->task.priority};
    fl_task_pool_submit(fetch->fetcher->workers, &fetch->unpacking);
    pthread_mutex_unlock(lock);
}

static fl_status start_fetch(fl_fetcher *fetcher, const fl_run *run, const fl_range *range,
                             fl_fetch **out, fl_error *error) {
    size_t path_size = strlen(range->path) + 1;
    fl_fetch *fetch = calloc(1, sizeof *fetch + path_size);
    if (!fetch)
        return FL_OUT_OF_MEMORY(error);
    fl_status status = fl_buffer_create(fetcher->budget, range->length, &fetch->read.into, error);
    if (status != FL_OK) {
        free(fetch);
        return status;
    }
    const fl_source *source = run->route->source;
    fetch->fetcher = fetcher;
    fetch->source = source;
    fetch->block = range->block;
    fetch->started = fl_now();
    fetch->read.path = memcpy(fetch->path, range->path, path_size);
    fetch->read.object_size = range->object_size;
    fetch->read.offset = range->offset;
    fetch->read.done = on_read;
    fetch->read.task.priority = run->task.priority;
    fetch->listed = range->block != FL_UNSHARED;
    if (fetch->listed)
        *find_block(fetcher, source, range->block) = fetch;
    fl_list_append(&fetcher->reading, &fetch->link);
    fetcher->in_flight++;
    source->store->submit(source->store, &fetch->read, fetcher->readers);
    *out = fetch;
    return FL_OK;
}

static fl_status claim_range(fl_fetcher *fetcher, fl_run *run, const fl_range *range,
                             fl_claim *claim, fl_error *error) {
    bool shared = range->block != FL_UNSHARED;
    fl_fetch *fetch = shared ? *find_block(fetcher, run->route->source, range->block) : NULL;
    if (!fetch)
        FL_TRY(start_fetch(fetcher, run, range, &fetch, error));
    run->bytes_admitted += shared ? 0 : range->length;
    claim->fetch = fetch;
    if (fetch->claims++ == 0 && fetch->complete) {
        fl_list_remove(&fetch->link);
        fetcher->idle_bytes -= (int64_t)fetch->read.into->size;
    }
    if (!fetch->complete) {
        claim->next_waiting = fetch->waiting;
        fetch->waiting = claim;
        fetch->interested++;
        run->reads_pending++;
    }
    return FL_OK;
}

void fl_fetcher_request(fl_fetcher *fetcher, fl_run *run) {
    const fl_route *route = run->route;
    run->reads_pending = 1;
    for (int64_t i = 0; i < run->claim_count; i++) {
        run->claims[i] = (fl_claim){.run = run};
        if (atomic_load(&run->job->halted))
            continue;
        int64_t index = i / route->ranges;
        fl_range range;
        route->source->class->plan(route->source, route->wanted,
                                   run->job->rows[run->slots[index]].location.row,
                                   (int)(i % route->ranges), &range);
        fl_error error;
        if (claim_range(fetcher, run, &range, &run->claims[i], &error) != FL_OK)
            fl_run_fail(run, index, true, &error);
    }
    finish_waiting(fetcher, run);
}

void fl_fetcher_cancel(fl_fetcher *fetcher, fl_run *run) {
    for (int64_t i = 0; run->reads_pending > 0 && i < run->claim_count; i++) {
        fl_fetch *fetch = run->claims[i].fetch;
        if (!fetch || fetch->complete || --fetch->interested > 0)
            continue;
        unlist(fetch);
        fetch->source->store->cancel(fetch->source->store, &fetch->read);
    }
}

void fl_fetcher_collect(fl_run *run) {
    for (int64_t i = 0; i < run->claim_count; i++) {
        const fl_fetch *fetch = run->claims[i].fetch;
        if (fetch && fetch->failure)
            fl_run_fail(run, i / run->route->ranges, true, fetch->failure);
        run->bytes[i] = fetch ? fetch->read.into : NULL;
    }
}

void fl_fetcher_release(fl_fetcher *fetcher, fl_run *run) {
    for (int64_t i = 0; i < run->claim_count; i++) {
        fl_fetch *fetch = run->claims[i].fetch;
        if (!fetch || --fetch->claims > 0)
            continue;
        if (!fetch->listed) {
            destroy_fetch(fetch);
            continue;
        }
        fl_list_append(&fetcher->idle_blocks, &fetch->link);
        fetcher->idle_bytes += (int64_t)fetch->read.into->size;
    }
    run->claim_count = 0;
    fl_fetcher_set_idle_limit(fetcher, fetcher->idle_limit);
}

const char *fl_fetcher_oldest_path(const fl_fetcher *fetcher) {
    return fl_list_empty(&fetcher->reading)
               ? NULL
               : FL_CONTAINER(fetcher->reading.next, fl_fetch, link)->path;
}

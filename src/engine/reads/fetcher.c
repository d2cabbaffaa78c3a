#include "engine/reads/fetcher.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "engine/reads/claims.h"
#include "engine/reads/own_reads.h"

#define NO_PAYER INT64_MAX

/* One block, from when its read is submitted until no run needs it and it is no longer kept. */
typedef struct fl_fetch {
    fl_read_request read; /* Once the fetch is complete, `read.into` is its result. */
    fl_fetcher *fetcher;
    const fl_source *source;
    fl_range range;
    fl_task expanding;
    int64_t started;
    fl_totals cost;
    int64_t payer; /* The number of the job that has been charged with `cost`, or NO_PAYER. */
    fl_error *failure;

    bool complete;
    bool listed;        /* It is in the fetcher's hash table. */
    int64_t bytes;      /* What it counts for in `block_bytes`. */
    int64_t claims;     /* The claims that it has now. */
    int64_t uses;       /* The rows that have claimed it since it was fetched or last used up. */
    int64_t used_at;    /* The value of `rows_requested` at its latest claim. */
    int64_t interested; /* The waiting claims whose jobs have not been dropped. */
    fl_claim *waiting;
    fl_link link; /* It is in `reading`, and later in `idle` or `awaited` while it has no claims. */
    struct fl_fetch *next_in_bucket;
    char path[];
} fl_fetch;

void fl_fetcher_init(fl_fetcher *fetcher, fl_lock *lock) {
    fetcher->lock = lock;
    fl_list_init(&fetcher->reading);
    fl_list_init(&fetcher->reading_runs);
    fl_list_init(&fetcher->idle);
    fl_list_init(&fetcher->awaited);
}

void fl_fetcher_free(fl_fetcher *fetcher) { free((void *)fetcher->buckets); }

/* ---- Keeping blocks */

/* Returns the place in the hash table where the block is, or where it would go. */
static fl_fetch **place_of(const fl_fetcher *fetcher, const fl_source *source, int64_t block) {
    fl_fetch **place =
        &fetcher->buckets[(source->identity + (uint64_t)block) & (fetcher->bucket_count - 1)];
    while (*place && ((*place)->source != source || (*place)->range.block != block))
        place = &(*place)->next_in_bucket;
    return place;
}

static fl_fetch *find_block(const fl_fetcher *fetcher, const fl_source *source, int64_t block) {
    return fetcher->buckets ? *place_of(fetcher, source, block) : NULL;
}

/* Makes sure that the hash table has a bucket for each block, once one more is listed. */
static fl_status reserve_bucket(fl_fetcher *fetcher, fl_error *error) {
    enum { FEWEST_BUCKETS = 256 };
    if (fetcher->block_count < fetcher->bucket_count)
        return FL_OK;
    size_t old_count = fetcher->bucket_count,
           count = old_count > 0 ? 4 * old_count : FEWEST_BUCKETS;
    fl_fetch **old = fetcher->buckets, **buckets = (fl_fetch **)calloc(count, sizeof(fl_fetch *));
    if (!buckets)
        return FL_OUT_OF_MEMORY(error);
    fetcher->buckets = buckets;
    fetcher->bucket_count = count;
    for (size_t i = 0; i < old_count; i++) {
        for (fl_fetch *fetch = old[i], *next; fetch; fetch = next) {
            next = fetch->next_in_bucket;
            fetch->next_in_bucket = NULL;
            *place_of(fetcher, fetch->source, fetch->range.block) = fetch;
        }
    }
    free((void *)old);
    return FL_OK;
}

static void unlist(fl_fetch *fetch) {
    if (!fetch->listed)
        return;
    *place_of(fetch->fetcher, fetch->source, fetch->range.block) = fetch->next_in_bucket;
    fetch->fetcher->block_count--;
    fetch->listed = false;
}

static void count_as(fl_fetch *fetch, int64_t bytes) {
    fetch->fetcher->block_bytes += bytes - fetch->bytes;
    fetch->bytes = bytes;
}

static void destroy_fetch(fl_fetch *fetch) {
    FL_ASSERT(fetch->complete && fetch->claims == 0);
    unlist(fetch);
    count_as(fetch, 0);
    fl_buffer_release(fetch->read.into);
    fl_failure_free(fetch->failure);
    free(fetch);
}

static fl_fetch *fetch_of(fl_link *link) { return FL_CONTAINER(link, fl_fetch, link); }

static void evict(fl_link *link) {
    fl_list_remove(link);
    destroy_fetch(fetch_of(link));
}

static bool is_used_up(const fl_fetch *fetch) {
    return fetch->fetcher->policy.rows_come_once && fetch->uses >= fetch->range.uses;
}

// NOLINTBEGIN(clang-analyzer-unix.Malloc,clang-analyzer-security.ArrayBound): evict unlinks
static bool is_finished_with(const fl_fetch *fetch) {
    const fl_fetcher *fetcher = fetch->fetcher;
    return is_used_up(fetch) || fetcher->rows_requested - fetch->used_at > fetcher->policy.patience;
}

/* Evicts blocks until `bytes` more fit, and returns whether they do. Blocks that no row is expected
 * to need go first. If `pressing` is true, the blocks that were fetched furthest ahead go next, and
 * then the other idle blocks. */
static bool make_room(fl_fetcher *fetcher, int64_t bytes, bool pressing) {
    while (fetcher->block_bytes + bytes > fetcher->policy.memory) {
        bool has_idle = !fl_list_empty(&fetcher->idle);
        if (has_idle && (is_finished_with(fetch_of(fetcher->idle.next)) ||
                         (pressing && fl_list_empty(&fetcher->awaited))))
            evict(fetcher->idle.next);
        else if (pressing && !fl_list_empty(&fetcher->awaited))
            evict(fetcher->awaited.previous);
        else
            return false;
    }
    return true;
}

/* Deals with a complete fetch that has no claims. It is kept if it is in the hash table, and is
 * otherwise destroyed. */
static void set_aside(fl_fetch *fetch) {
    fl_fetcher *fetcher = fetch->fetcher;
    if (!fetch->listed) {
        destroy_fetch(fetch);
        return;
    }
    if (is_used_up(fetch))
        fl_list_insert_after(&fetcher->idle, &fetch->link);
    else
        fl_list_append(fetch->uses == 0 ? &fetcher->awaited : &fetcher->idle, &fetch->link);
}

static void tidy_up(fl_fetcher *fetcher) {
    while (!fetcher->policy.keeps_all && !fl_list_empty(&fetcher->idle) &&
           is_finished_with(fetch_of(fetcher->idle.next)))
        evict(fetcher->idle.next);
    make_room(fetcher, 0, true);
}
// NOLINTEND(clang-analyzer-unix.Malloc,clang-analyzer-security.ArrayBound)

static void give_up(fl_fetch *fetch) {
    unlist(fetch);
    fl_storage_cancel(fetch->source->storage, &fetch->read);
}

void fl_fetcher_set_policy(fl_fetcher *fetcher, fl_block_policy policy) {
    FL_ASSERT(fl_lock_is_held(fetcher->lock));
    fetcher->policy = policy;
    for (fl_link *link = fetcher->reading.next; policy.memory == 0 && link != &fetcher->reading;
         link = link->next)
        if (fetch_of(link)->claims == 0)
            give_up(fetch_of(link));
    tidy_up(fetcher);
}

/* ---- Reading */

static void finish_waiting(fl_fetcher *fetcher, fl_run *run) {
    if (--run->reads_pending == 0)
        fetcher->resume(run);
}

static void complete_fetch(fl_fetch *fetch, const fl_error *failure) {
    fl_fetcher *fetcher = fetch->fetcher;
    if (failure)
        fetch->failure = fl_failure_keep(failure);
    fl_lock *lock = fetcher->lock;
    fl_lock_acquire(lock);
    fetch->complete = true;
    fl_list_remove(&fetch->link);
    /* A block that could not be expanded stays listed, so it is not fetched again for each row. */
    if (failure && (failure->status != FL_ERROR_DATA || fetch->read.into))
        unlist(fetch);
    count_as(fetch, failure ? (int64_t)sizeof *failure : fl_buffer_total_cost(fetch->read.into));
    for (fl_claim *claim = fetch->waiting; claim; claim = claim->next_waiting)
        finish_waiting(fetcher, claim->run);
    if (fetch->claims == 0)
        set_aside(fetch);
    tidy_up(fetcher);
    fetcher->in_flight--;
    fetcher->on_progress(fetcher);
    fl_lock_release(lock);
}

static void expand_fetched_block(fl_task *task) {
    fl_fetch *fetch = FL_CONTAINER(task, fl_fetch, expanding);
    int64_t start = fl_now();
    fl_buffer *expanded = NULL;
    fl_error error;
    fl_status status = atomic_load(&fetch->read.cancelled)
                           ? FL_FAIL(&error, FL_ERROR_CANCELLED, "the read was cancelled")
                           : fetch->source->class->expand_block(
                                 fetch->source, fetch->range.block, fetch->read.into,
                                 fetch->fetcher->budget, &expanded, &error);
    fl_buffer_release(fetch->read.into);
    fetch->read.into = expanded;
    fetch->cost.times[FL_STAGE_DECODE] = fl_now() - start;
    complete_fetch(fetch, status == FL_OK ? NULL : &error);
}

static void on_read(fl_read_request *read, const fl_error *failure) {
    fl_fetch *fetch = FL_CONTAINER(read, fl_fetch, read);
    fetch->cost.times[FL_STAGE_READ] = fl_now() - fetch->started;
    fetch->cost.counters[FL_BYTES_READ] = failure ? 0 : (int64_t)read->into->size;
    if (failure || !fetch->source->class->expand_block) {
        complete_fetch(fetch, failure);
        return;
    }
    fetch->expanding = (fl_task){.run = expand_fetched_block, .priority = read->task.priority};
    fl_task_pool_submit(fetch->fetcher->expanders, &fetch->expanding);
}

static fl_status start_fetch(fl_fetcher *fetcher, const fl_source *source, fl_range range,
                             int64_t priority, fl_fetch **out, fl_error *error) {
    FL_ASSERT(fl_lock_is_held(fetcher->lock));
    FL_TRY(reserve_bucket(fetcher, error));
    char room[PATH_MAX];
    fl_object object = source->class->locate(source, range.object, room);
    size_t path_size = strlen(object.path) + 1;
    fl_fetch *fetch = malloc(sizeof *fetch + path_size);
    if (!fetch)
        return FL_OUT_OF_MEMORY(error);
    *fetch = (fl_fetch){
        .read = {.object = object,
                 .offset = range.offset,
                 .done = on_read,
                 .task.priority = priority},
        .fetcher = fetcher,
        .source = source,
        .range = range,
        .started = fl_now(),
        .payer = NO_PAYER,
        .listed = true,
    };
    if (fl_buffer_create(fetcher->budget, range.length, &fetch->read.into, error) != FL_OK) {
        free(fetch);
        return FL_ERROR_MEMORY;
    }
    fetch->read.object.path = memcpy(fetch->path, object.path, path_size);
    *place_of(fetcher, source, range.block) = fetch;
    fetcher->block_count++;
    count_as(fetch, 1 + range.length + range.expanded_size);
    fl_list_append(&fetcher->reading, &fetch->link);
    fetcher->in_flight++;
    fl_storage_submit(source->storage, &fetch->read, fetcher->readers);
    *out = fetch;
    return FL_OK;
}

/* Returns the memory that fetching a range would add to the blocks. That is 0 if the range is not a
 * block, or has been fetched already. */
static int64_t bytes_to_fetch(fl_fetcher *fetcher, const fl_source *source, const fl_range *range) {
    bool is_missing_block = range->object != FL_NO_OBJECT && range->block != FL_UNSHARED &&
                            !find_block(fetcher, source, range->block);
    return is_missing_block ? 1 + range->length + range->expanded_size : 0;
}

bool fl_fetcher_has_room(fl_fetcher *fetcher, const fl_run *run) {
    int64_t room = fetcher->policy.memory - fetcher->block_bytes;
    if (run->block_claims == 0 ||
        fl_size_product(run->block_claims, run->route->largest_block) <= room)
        return true;
    const fl_source *source = run->route->source;
    for (int64_t i = 0; i < run->claim_count; i++) {
        if (run->claims[i].block < 0 || find_block(fetcher, source, run->claims[i].block))
            continue;
        fl_range range = fl_claim_range(run, i);
        if (!make_room(fetcher, bytes_to_fetch(fetcher, source, &range), false)) {
            fetcher->has_lacked_room = true;
            return false;
        }
    }
    return true;
}

static fl_status obtain_block(fl_fetcher *fetcher, const fl_run *run, int64_t claim, fl_fetch **out,
                              fl_error *error) {
    const fl_source *source = run->route->source;
    if ((*out = find_block(fetcher, source, run->claims[claim].block)))
        return FL_OK;
    fl_range range = fl_claim_range(run, claim);
    make_room(fetcher, bytes_to_fetch(fetcher, source, &range), true);
    return start_fetch(fetcher, source, range, run->task.priority, out, error);
}

static void add_claim(fl_fetch *fetch, fl_claim *claim) {
    claim->fetch = fetch;
    if (fetch->claims++ == 0 && fetch->complete)
        fl_list_remove(&fetch->link);
    int64_t rows = claim->run->in_one_block_set ? claim->run->count : 1;
    fetch->uses = rows + (is_used_up(fetch) && fetch->claims == 1 ? 0 : fetch->uses);
    fetch->used_at = fetch->fetcher->rows_requested;
    if (!fetch->complete) {
        claim->next_waiting = fetch->waiting;
        fetch->waiting = claim;
        fetch->interested++;
        claim->run->reads_pending++;
    }
}

static void claim_blocks(fl_fetcher *fetcher, fl_run *run) {
    for (int64_t i = 0; i < run->claim_count && !atomic_load(&run->job->halted); i++) {
        if (run->claims[i].block < 0)
            continue;
        fl_fetch *fetch;
        fl_error error;
        if (obtain_block(fetcher, run, i, &fetch, &error) == FL_OK)
            add_claim(fetch, &run->claims[i]);
        else
            fl_claim_fail(run, i, &error);
    }
}

void fl_fetcher_request(fl_fetcher *fetcher, fl_run *run) {
    FL_ASSERT(fl_lock_is_held(fetcher->lock));
    /* This count keeps the run parked until it has claimed its blocks and made its own reads. */
    run->reads_pending = 1;
    fetcher->rows_requested += run->next_operation == FL_AT_SOURCE ? run->count : 0;
    if (run->block_claims > 0)
        claim_blocks(fetcher, run);
    if (run->own_claims == 0) {
        finish_waiting(fetcher, run);
        return;
    }
    fl_list_append(&fetcher->reading_runs, &run->reading_link);
    fetcher->in_flight++;
    fl_own_reads_start(fetcher, run);
}

void fl_fetcher_end_own_reads(fl_fetcher *fetcher, fl_run *run) {
    FL_ASSERT(fl_lock_is_held(fetcher->lock));
    fl_list_remove(&run->reading_link);
    finish_waiting(fetcher, run);
    fetcher->in_flight--;
    fetcher->on_progress(fetcher);
}

bool fl_fetcher_anticipate(fl_fetcher *fetcher, const fl_route *route, int64_t row,
                           int64_t priority) {
    for (int part = 0; part < route->ranges; part++) {
        fl_range range = fl_route_range(route, row, part);
        int64_t bytes = bytes_to_fetch(fetcher, route->source, &range);
        fl_fetch *fetch;
        /* Room is left for one more block, which an earlier row may still need. */
        if (bytes > 0 &&
            (!make_room(fetcher, bytes + route->largest_block, false) ||
             start_fetch(fetcher, route->source, range, priority, &fetch, NULL) != FL_OK))
            return false;
    }
    return true;
}

void fl_fetcher_cancel(fl_fetcher *fetcher, fl_run *run) {
    FL_ASSERT(fl_lock_is_held(fetcher->lock) && atomic_load(&run->job->halted));
    fl_own_reads_cancel(run);
    for (int64_t i = 0; run->reads_pending > 0 && i < run->claim_count; i++) {
        fl_fetch *fetch = run->claims[i].fetch;
        if (fetch && !fetch->complete && --fetch->interested == 0)
            give_up(fetch);
    }
}

void fl_fetcher_collect(fl_run *run) {
    for (int64_t i = 0; run->block_claims > 0 && i < run->claim_count; i++) {
        const fl_fetch *fetch = run->claims[i].fetch;
        if (fetch && fetch->failure)
            fl_claim_fail(run, i, fetch->failure);
        if (fetch)
            run->bytes[i] = fetch->read.into;
    }
}

/* A fetch's cost goes to the earliest job that uses it, even if a later job has used it first.
 * Otherwise timing would decide whether the statistics of the batches so far include the cost. */
static void charge(fl_fetch *fetch, fl_job *job) {
    if (job->dropped || job->number >= fetch->payer)
        return;
    fl_job *payer =
        fetch->payer == NO_PAYER ? NULL : fetch->fetcher->find_job(fetch->fetcher, fetch->payer);
    if (payer)
        fl_totals_subtract(&payer->fetch_totals, &fetch->cost);
    fl_totals_add(&job->fetch_totals, &fetch->cost);
    fetch->payer = job->number;
}

void fl_fetcher_release(fl_fetcher *fetcher, fl_run *run) {
    FL_ASSERT(fl_lock_is_held(fetcher->lock) && run->reads_pending == 0);
    for (int64_t i = 0; run->block_claims > 0 && i < run->claim_count; i++) {
        fl_fetch *fetch = run->claims[i].fetch;
        if (!fetch)
            continue;
        charge(fetch, run->job);
        if (--fetch->claims == 0)
            set_aside(fetch);
    }
    run->claim_count = 0;
    tidy_up(fetcher);
}

const char *fl_fetcher_oldest_path(const fl_fetcher *fetcher) {
    const fl_link *runs = &fetcher->reading_runs;
    for (const fl_link *link = runs->next; link != runs; link = link->next) {
        const char *path = fl_own_reads_pending_path(FL_CONTAINER(link, fl_run, reading_link));
        if (path)
            return path;
    }
    return fl_list_empty(&fetcher->reading) ? NULL : fetch_of(fetcher->reading.next)->path;
}

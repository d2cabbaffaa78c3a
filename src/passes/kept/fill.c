/* Fills a keeper together with any other processes that are filling it. A process claims a range of
 * positions, makes the items that are missing there, and claims the next range that is free. It
 * sizes each claim from the speed of the last, so tiny rows need few locks and slow rows are still
 * shared out evenly. The system releases the claim of a process that is killed. */
#include "base/clock.h"
#include "base/machine.h"
#include "base/threads/cancel_scope.h"
#include "passes/kept/keeper.h"
#include "workers/workers.h"

/* Each claim has a loader of its own, whose start and end should be a small part of its time. */
#define TIME_IN_CLAIM (3 * FL_SECOND)
/* Items are written a batch at a time, so this is about what a kill can lose on each thread. */
#define TIME_IN_BATCH (100 * FL_MILLISECOND)
#define BYTES_IN_BATCH (2 * FL_MIB)
enum { MOST_ROWS_IN_BATCH = 4096, MOST_ROWS_IN_CLAIM = 1 << 22 };

typedef struct filling {
    const fl_keeper *keeper;
    fl_workers *workers;
    int64_t threads, parallelism; /* `parallelism` is how many items can be made at once. */
    /* These describe the latest pass. */
    int64_t rows, bytes, time;
    bool cannot_write;
} filling;

/* Returns how many rows would take this long, at the speed of the latest pass. */
static int64_t rows_in(const filling *self, int64_t time) {
    double rows = (double)self->rows * (double)time / (double)fl_max(self->time, 1);
    return rows < MOST_ROWS_IN_CLAIM ? (int64_t)rows : MOST_ROWS_IN_CLAIM;
}

/* Moves a claim's end on to the end of a stored block, if that is at most `slack` further.
 * Otherwise the next claim must read the block again. */
static int64_t finish_block(const fl_keeper *keeper, int64_t end, int64_t slack) {
    const int64_t *starts = keeper->block_starts.data;
    int64_t count = (int64_t)FL_VECTOR_COUNT(&keeper->block_starts, int64_t);
    if (count == 0 || end >= keeper->items)
        return end;
    int64_t next = starts[fl_find_start(starts, count, end - 1) + 1];
    return next - end <= slack ? next : end;
}

static fl_span choose_claim(const filling *self, int64_t position) {
    const fl_keeper *keeper = self->keeper;
    /* Slow rows keep every thread busy several times over, unless few are left for others. */
    int64_t at_once = self->parallelism * keeper->group;
    int64_t left = keeper->items - fl_item_log_count(keeper->log);
    int64_t rows = fl_max(rows_in(self, TIME_IN_CLAIM), fl_clamp(left / 64, at_once, 8 * at_once));
    int64_t start = position / keeper->group * keeper->group;
    int64_t end = fl_round_up(finish_block(keeper, start + rows, 2 * rows), keeper->group);
    return (fl_span){start, fl_min(end, keeper->items) - start};
}

static int64_t choose_batch_size(const filling *self) {
    int64_t fit = self->rows * BYTES_IN_BATCH / fl_max(self->bytes, 1);
    int64_t quick = rows_in(self, TIME_IN_BATCH) / self->parallelism;
    return fl_clamp(fl_min(fit, quick), 1, MOST_ROWS_IN_BATCH);
}

static fl_status keep_batch(void *context, const fl_item_draft *draft, fl_error *error) {
    filling *self = context;
    self->bytes += (int64_t)draft->bytes.size;
    fl_status status = fl_item_log_append(self->keeper->log, draft, error);
    self->cannot_write = status == FL_ERROR_IO;
    return status;
}

static bool is_missing(const fl_keeper *keeper, int64_t position) {
    return !fl_item_log_find(keeper->log, fl_keeper_item_at(keeper, position), NULL);
}

static fl_status fill_claim(filling *self, fl_span claim, fl_error *error) {
    const fl_keeper *keeper = self->keeper;
    /* Another process may have filled this range and released it since the last look. */
    fl_item_log_refresh(keeper->log);
    fl_vector missing = {0};
    for (int64_t position = claim.start; position < claim.start + claim.length; position++)
        if (is_missing(keeper, position))
            fl_keeper_list_group(keeper, position, &missing);
    fl_keeper_pass pass = {.positions = missing.data,
                           .count = (int64_t)FL_VECTOR_COUNT(&missing, int64_t),
                           .batch_size = choose_batch_size(self),
                           .threads = self->threads,
                           .workers = self->workers,
                           .shows_progress = true,
                           .see = keep_batch,
                           .context = self};
    fl_status status = fl_vector_check(&missing, error);
    if (status == FL_OK && pass.count > 0) {
        int64_t start = fl_now();
        self->bytes = 0;
        status = fl_keeper_make(keeper, &pass, error);
        self->rows = pass.count;
        self->time = fl_now() - start;
    }
    fl_vector_free(&missing);
    return status;
}

/* Goes once through the positions from `*first` on, and moves `*first` to the first that another
 * process had claimed. */
static fl_status sweep(filling *self, int64_t *first, fl_error *error) {
    const fl_keeper *keeper = self->keeper;
    int64_t position = *first;
    *first = keeper->items;
    while (position < keeper->items) {
        if (!is_missing(keeper, position)) {
            position++;
            continue;
        }
        fl_span span = choose_claim(self, position);
        int claim;
        if (fl_item_log_claim(keeper->log, &span, &claim)) {
            fl_status status = fill_claim(self, span, error);
            fl_item_log_release(claim);
            FL_TRY(status);
        } else {
            *first = fl_min(*first, position);
        }
        position = span.start + span.length;
    }
    return FL_OK;
}

static fl_status fill(filling *self, fl_error *error) {
    const fl_keeper *keeper = self->keeper;
    for (int64_t first = 0; first < keeper->items;) {
        fl_item_log_refresh(keeper->log);
        if (fl_item_log_count(keeper->log) == keeper->items)
            return FL_OK;
        FL_TRY(sweep(self, &first, error));
        if (first == keeper->items)
            break;
        fl_report_progress("Materialising", fl_item_log_count(keeper->log), keeper->items);
        FL_TRY(fl_sleep(20 * FL_MILLISECOND, error));
    }
    return FL_OK;
}

fl_status fl_keeper_fill(const fl_keeper *keeper, fl_workers *workers, fl_error *error) {
    filling self = {
        .keeper = keeper, .workers = workers, .threads = fl_machine_cpus(fl_machine_sharers())};
    int64_t callers = workers ? workers->count : fl_dataset_callback_threads(keeper->ordered);
    self.parallelism = callers > 0 ? callers : self.threads;
    fl_error failure;
    if (fill(&self, &failure) == FL_OK)
        return FL_OK;
    if (!self.cannot_write)
        return fl_error_copy(error, &failure);
    fl_warn(
        "%s, so %lld of %lld rows will be made again in every epoch; run `feedline cache` to see "
        "what can be cleared, or set FEEDLINE_CACHE_DIR to a folder with room",
        failure.message, (long long)(keeper->items - fl_item_log_count(keeper->log)),
        (long long)keeper->items);
    return FL_OK;
}

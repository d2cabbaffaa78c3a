/* The step of cache(key=). */
#include <pthread.h>
#include <stdlib.h>

#include "base/clock.h"
#include "passes/kept/steps.h"

/* ---- A loader gathers small rows, and writes them between rounds. Each write takes two locks. */

#define LARGE_DRAFT FL_MIB

typedef struct waiting_rows {
    fl_item_log *log;
    fl_item_draft draft;
} waiting_rows;

typedef struct outbox {
    /* A thread holds this while it writes, so that no batch releases its claim while another thread
     * has yet to write that batch's rows. */
    pthread_mutex_t writing;
    pthread_mutex_t lock;
    fl_vector waiting; /* Of waiting_rows. The lock guards it. */
    atomic_bool cannot_write;
    _Atomic int64_t time_in_claim; /* About the longest that a recent claim was held. */
} outbox;

static void *open_outbox(const fl_loader_state_context *context) {
    outbox *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    pthread_mutex_init(&self->writing, NULL);
    pthread_mutex_init(&self->lock, NULL);
    return self;
}

static void write_out(outbox *self) {
    pthread_mutex_lock(&self->writing);
    pthread_mutex_lock(&self->lock);
    fl_vector taken = self->waiting;
    self->waiting = (fl_vector){0};
    pthread_mutex_unlock(&self->lock);
    waiting_rows *rows = taken.data;
    for (size_t i = 0; i < FL_VECTOR_COUNT(&taken, waiting_rows); i++) {
        if (fl_item_log_append(rows[i].log, &rows[i].draft, NULL) == FL_ERROR_IO)
            self->cannot_write = true;
        fl_item_draft_free(&rows[i].draft);
    }
    fl_vector_free(&taken);
    pthread_mutex_unlock(&self->writing);
}

static void notify(void *state, fl_step_event event) { write_out(state); }

static void close_outbox(void *state) {
    write_out(state);
    pthread_mutex_destroy(&((outbox *)state)->writing);
    pthread_mutex_destroy(&((outbox *)state)->lock);
    free(state);
}

static const fl_loader_state_class outbox_class = {
    .name = "rows to keep",
    .open = open_outbox,
    .notify = notify,
    .close = close_outbox,
};

/* If memory runs out the rows are dropped, which costs only time. */
static void post(outbox *self, fl_item_log *log, const fl_item_draft *draft) {
    pthread_mutex_lock(&self->lock);
    size_t index = 0, count = FL_VECTOR_COUNT(&self->waiting, waiting_rows);
    while (index < count && ((waiting_rows *)self->waiting.data)[index].log != log)
        index++;
    if (index == count)
        fl_vector_add(&self->waiting, &(waiting_rows){.log = log}, sizeof(waiting_rows));
    bool is_full = false;
    if (index < FL_VECTOR_COUNT(&self->waiting, waiting_rows)) {
        fl_item_draft *gathered = &((waiting_rows *)self->waiting.data)[index].draft;
        fl_item_draft_add_all(gathered, draft);
        is_full = gathered->bytes.size >= 4 * LARGE_DRAFT;
    }
    pthread_mutex_unlock(&self->lock);
    if (is_full)
        write_out(self);
}

/* ---- Claims on rows */

/* A loader waits this long for others' rows, plus twice as long as its own batches have taken. If
 * rows are slower than that, it makes a few batches itself, and so learns to wait longer. */
#define LEAST_PATIENCE (5 * FL_SECOND)

typedef struct held_claim {
    fl_carried_state base;
    outbox *shared;
    int claim;
    int64_t start;
} held_claim;

static void release_claim(fl_carried_state *state) {
    held_claim *self = (held_claim *)state;
    fl_item_log_release(self->claim);
    int64_t time = fl_now() - self->start;
    /* A claim that lost a race is released at once, and must not undo what was learnt. */
    self->shared->time_in_claim = fl_max(time, self->shared->time_in_claim / 8 * 7);
    free(self);
}

static void claim_rows(const fl_step *step, fl_row_claim *claim) {
    fl_item_log *log = ((const fl_kept_step *)step)->keeper->log;
    outbox *shared = claim->loader_state;
    if (!shared || shared->cannot_write)
        return;
    held_claim *held = claim->hold ? malloc(sizeof *held) : NULL;
    if (held) {
        int file = fl_item_log_reserve(log, claim->claimant, claim->ids, claim->count);
        *held = (held_claim){{release_claim}, shared, file, fl_now()};
        *claim->hold = &held->base;
    }
    claim->held_by_others =
        fl_item_log_count_reserved(log, claim->claimant, claim->ids, claim->count);
    /* A claim that was found to have ended may have left its rows since the last refresh. */
    if (held)
        fl_item_log_refresh(log);
    claim->patience = LEAST_PATIENCE + 2 * shared->time_in_claim;
}

/* ---- The step */

static bool has_row(const fl_step *step, fl_column *const *wanted, int64_t id) {
    fl_item_log *log = ((const fl_kept_step *)step)->keeper->log;
    if (!fl_item_log_has_had(log, id))
        fl_item_log_refresh_if_due(log);
    return fl_item_log_has_had(log, id);
}

static fl_status pass_new_row(const fl_keeper *keeper, fl_step_work *work, fl_item_draft *draft,
                              fl_error *error) {
    int64_t slot = work->slots[work->done];
    FL_TRY(fl_kept_rows_write(draft, keeper->name.log.key, work->ids[work->done],
                              &keeper->ordered->schema, work->inputs, (fl_span){slot, 1}, error));
    for (int i = 0; i < work->input_count; i++)
        if (work->outputs[i])
            FL_TRY(fl_column_copy_row(work->outputs[i], slot, work->inputs[i], slot, error));
    work->done++;
    return FL_OK;
}

static fl_status pass_rows(const fl_kept_step *self, fl_step_work *work, fl_item_draft *draft,
                           fl_error *error) {
    while (work->done < work->count) {
        int64_t end = work->done;
        while (end < work->count && fl_item_log_has_had(self->keeper->log, work->ids[end]))
            end++;
        FL_TRY(end > work->done ? fl_kept_step_read(self, work, end - work->done, error)
                                : pass_new_row(self->keeper, work, draft, error));
    }
    return FL_OK;
}

static fl_status run(const fl_step *step, fl_step_work *work, fl_error *error) {
    const fl_kept_step *self = (const fl_kept_step *)step;
    fl_item_draft draft = {0};
    fl_status status = pass_rows(self, work, &draft, error);
    outbox *shared = work->loader_state;
    bool cannot_write = shared && shared->cannot_write;
    if (!shared || draft.bytes.size >= LARGE_DRAFT)
        cannot_write = fl_item_log_append(self->keeper->log, &draft, NULL) == FL_ERROR_IO;
    else if (draft.items.size > 0)
        post(shared, self->keeper->log, &draft);
    work->counters[FL_VALUES_NOT_CACHED] += cannot_write;
    fl_item_draft_free(&draft);
    return status;
}

static fl_status load(fl_reader *in, fl_step **out, fl_error *error) {
    return fl_kept_step_load(&fl_keyed_cache_class, in, out, error);
}

const fl_step_class fl_keyed_cache_class = {
    .name = "cache by key",
    .size = sizeof(fl_kept_step),
    .traits = {.needs_ids = true,
               .takes_nulls = true,
               .takes_nested = true,
               .keeps_time = true,
               .shares_kept_rows = true,
               .loader_state = &outbox_class},
    .bind = fl_kept_step_bind,
    .run = run,
    .has_row = has_row,
    .claim_rows = claim_rows,
    .save = fl_kept_step_save,
    .load = load,
    .destroy = fl_kept_step_destroy,
};

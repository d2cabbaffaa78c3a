#include "engine/kept/row_claims.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "engine/rounds.h"
#include "engine/run.h"

/* A job waits only if others have claimed more than one in this many of the rows that it lacks.
 * Loaders in different orders nearly always have a few rows in common. If they waited for those,
 * only one loader would work at a time. */
enum { SHARE_WORTH_WAITING_FOR = 8 };

/* The rows that one step lacks. */
typedef struct lack {
    const fl_operation *operation;
    fl_vector ids; /* Of int64_t. */
} lack;

typedef struct lacks {
    lack steps[FL_MOST_CLAIMS];
    int64_t rows; /* The sum over the steps. */
} lacks;

static void note_lack(lacks *all, const fl_operation *operation, int64_t id) {
    for (lack *each = all->steps; each < all->steps + FL_MOST_CLAIMS; each++) {
        if (each->operation && fl_operation_step(each->operation) != fl_operation_step(operation))
            continue;
        each->operation = operation;
        fl_write_number(&each->ids, id);
        all->rows++;
        return;
    }
}

/* A row that has been kept since the last look now starts at the step that has it. */
static void look_for_row(fl_job *job, fl_row *row, lacks *all) {
    const fl_plan *plan = job->settings->plan;
    const fl_route *route = fl_plan_route(plan, row->location.leaf);
    for (int i = fl_route_length(route) - 1; i > row->next_operation; i--) {
        const fl_operation *operation = fl_route_operation(route, i);
        const fl_step *step = fl_operation_step(operation);
        if (!step->class->claim_rows)
            continue;
        int64_t id = fl_row_id_at(plan, row, operation);
        if (step->class->has_row(step, job->bound + operation->outputs.first, id))
            row->next_operation = (int16_t)i;
        else if (all)
            note_lack(all, operation, id);
    }
}

/* `all` is optional, and gets the rows that are still lacking. */
static void look_for_rows(fl_job *job, lacks *all) {
    for (fl_row *row = job->rows; row < job->rows + job->row_count; row++)
        look_for_row(job, row, all);
}

/* Returns whether the job should wait. With `takes`, it first claims the rows that are free. */
static bool consult_steps(fl_job *job, const lacks *all, bool takes) {
    fl_claiming *self = &job->claiming;
    int64_t held = 0, patience = 0;
    for (int i = 0; i < FL_MOST_CLAIMS && all->steps[i].operation; i++) {
        const lack *each = &all->steps[i];
        fl_row_claim claim = {
            .ids = each->ids.data,
            .count = (int64_t)FL_VECTOR_COUNT(&each->ids, int64_t),
            .claimant = self->claimant,
            .loader_state = fl_loader_states_get(job->settings->loader_states, each->operation),
            .hold = takes ? &self->holds[i] : NULL};
        const fl_step *step = fl_operation_step(each->operation);
        step->class->claim_rows(step, &claim);
        held += claim.held_by_others;
        patience = fl_max(patience, claim.patience);
    }
    return held * SHARE_WORTH_WAITING_FOR > all->rows && fl_now() - self->progressed_at < patience;
}

static void claim_or_wait(fl_job *job) {
    fl_claiming *self = &job->claiming;
    lacks all = {0};
    look_for_rows(job, &all);
    if (all.rows != self->rows_lacking)
        self->progressed_at = fl_now();
    self->rows_lacking = all.rows;

    /* Another job may claim the rows between the look and the claim. */
    self->is_waiting = consult_steps(job, &all, false) || consult_steps(job, &all, true);
    if (self->is_waiting)
        fl_job_release_rows(job);
    else if (all.rows > 0)
        look_for_rows(job, NULL);
    for (int i = 0; i < FL_MOST_CLAIMS; i++)
        fl_vector_free(&all.steps[i].ids);
}

static uint32_t choose_claimant(const fl_job *job) {
    uint64_t place = fl_hash((uint64_t)getpid(), (uintptr_t)job);
    return (uint32_t)fl_hash(place, (uint64_t)fl_now()) | 1;
}

static fl_status plan_round(fl_batch_maker *maker, fl_job *job, bool is_first, fl_error *error) {
    fl_claiming *self = &job->claiming;
    if (!is_first && !self->is_waiting)
        return fl_route_maker.plan_round(&fl_route_maker, job, false, error);
    FL_TRY(is_first ? fl_job_place_rows(job, error) : fl_job_check_wanted(job, error));
    if (is_first)
        self->claimant = choose_claimant(job);
    claim_or_wait(job);
    return self->is_waiting ? FL_OK : fl_job_choose_runs(job, error);
}

fl_batch_maker fl_claiming_maker = {.plan_round = plan_round, .follows_routes = true};

void fl_job_release_rows(fl_job *job) {
    for (int i = 0; i < FL_MOST_CLAIMS; i++)
        fl_carried_state_drop(&job->claiming.holds[i]);
}

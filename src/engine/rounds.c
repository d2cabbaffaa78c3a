/* The usual maker of batches, which sends each row along its route. Before each round it reports or
 * replaces the rows that failed, and chooses the rows that move next. */
#include "engine/rounds.h"

#include "base/numbers.h"
#include "engine/run.h"
#include "order/split.h"

enum { MAX_SUBSTITUTES = 100 };

/* ---- The first round */

static int64_t array_bytes_per_row(const fl_plan *plan) {
    size_t per_range = sizeof(fl_claim) + sizeof(fl_buffer *);
    return (int64_t)(sizeof(fl_row) + 5 * sizeof(int64_t) + (size_t)plan->most_ranges * per_range);
}

int64_t fl_route_maker_row_cost(const fl_plan *plan) {
    return array_bytes_per_row(plan) + (int64_t)sizeof(fl_run);
}

static void *carve(uint8_t **rest, int64_t count, size_t size) {
    void *array = *rest;
    *rest += (size_t)count * size;
    return array;
}

static fl_status allocate_arrays(fl_job *job, fl_error *error) {
    const fl_plan *plan = job->settings->plan;
    int64_t rows = job->row_count, variables = fl_plan_variable_count(plan);
    int64_t bindings = (int64_t)FL_VECTOR_COUNT(&plan->bindings, int);
    int64_t size = fl_size_product(rows, array_bytes_per_row(plan)) +
                   variables * (int64_t)sizeof(fl_column) + bindings * (int64_t)sizeof(fl_column *);
    FL_TRY(fl_buffer_create(job->settings->budget, size, &job->storage, error));
    uint8_t *rest = job->storage->data;
    job->rows = carve(&rest, rows, sizeof(fl_row));
    job->variables = carve(&rest, variables, sizeof(fl_column));
    memset(job->storage->data, 0, (size_t)(rest - job->storage->data));
    job->tracked_rows = rows;
    job->variable_count = (int)variables;
    job->keys = carve(&rest, rows, sizeof(uint64_t));
    job->frozen_keys = carve(&rest, rows, sizeof(uint64_t));
    job->deals = carve(&rest, rows, sizeof(uint64_t));
    job->slots = carve(&rest, rows, sizeof(int64_t));
    job->row_numbers = carve(&rest, rows, sizeof(int64_t));
    job->claims = carve(&rest, rows * plan->most_ranges, sizeof(fl_claim));
    job->bytes = (fl_buffer **)carve(&rest, rows * plan->most_ranges, sizeof(fl_buffer *));
    job->bound = (fl_column **)carve(&rest, bindings, sizeof(fl_column *));
    for (int i = 0; i < bindings; i++) {
        int variable = fl_plan_bound(plan, (fl_bindings){0}, i);
        job->bound[i] = variable == FL_NONE ? NULL : &job->variables[variable];
    }
    return FL_OK;
}

/* A row starts at the last step that has kept it, or else at its source. */
static int16_t find_start(const fl_job *job, const fl_route *route, const fl_row *row) {
    for (int i = fl_route_length(route) - 1; i >= 0; i--) {
        const fl_operation *operation = fl_route_operation(route, i);
        const fl_step *step = fl_operation_step(operation);
        if (step->class->has_row &&
            step->class->has_row(step, job->bound + operation->outputs.first,
                                 fl_row_id_at(job->settings->plan, row, operation)))
            return (int16_t)i;
    }
    return FL_AT_SOURCE;
}

/* Puts a row in a slot, at the start of its route. */
static inline void place_row(fl_job *job, int64_t slot, fl_pick pick) {
    fl_row *row = &job->rows[slot];
    row->id = pick.id;
    const fl_plan *plan = job->settings->plan;
    row->location = plan->ids_are_rows ? (fl_location){0, pick.id}
                                       : fl_dataset_locate(plan->dataset, pick.id, INT64_MAX);
    row->next_operation = FL_AT_SOURCE;
    const fl_route *route = fl_plan_route(plan, row->location.leaf);
    const fl_vector *starts = &route->source->block_set_starts;
    row->block_set =
        route->goes_by_block_set
            ? (int32_t)fl_find_start(starts->data, (int64_t)FL_VECTOR_COUNT(starts, int64_t),
                                     row->location.row)
            : 0;
    job->keys[slot] = pick.key;
    job->deals[slot] = pick.deal;
    if (route->keeps_rows) {
        job->frozen_keys[slot] = fl_hash(route->source->identity, (uint64_t)row->location.row);
        row->next_operation = find_start(job, route, row);
    }
}

fl_status fl_job_place_rows(fl_job *job, fl_error *error) {
    const fl_job_settings *settings = job->settings;
    FL_TRY(allocate_arrays(job, error));
    for (int i = 0; i < job->variable_count; i++) {
        const fl_variable *variable = fl_plan_variable(settings->plan, i);
        bool is_output = i < fl_schema_count(&settings->plan->outputs);
        if (variable->used)
            FL_TRY(fl_column_init_output(&job->variables[i], &variable->type, job->row_count,
                                         variable->dense, settings->budget,
                                         is_output ? settings->output_allocator : NULL, error));
    }
    fl_buffer *picks;
    FL_TRY(fl_buffer_create(settings->budget, job->row_count * (int64_t)sizeof(fl_pick), &picks,
                            error));
    fl_epoch_pick(job->epoch, job->step, (fl_pick *)picks->data);
    for (int64_t slot = 0; slot < job->row_count; slot++)
        place_row(job, slot, ((fl_pick *)picks->data)[slot]);
    fl_buffer_release(picks);
    return FL_OK;
}

/* ---- Failed rows */

/* Turns each FL_UNREACHABLE into an I/O error that is its row's fault, unless the storage finds an
 * outage. Only substitutes count towards that, because a batch's own rows may be neighbours. */
static fl_status judge_unreachable_rows(fl_job *job, fl_error *error) {
    const fl_error *example = NULL;
    for (fl_row *row = job->rows; row < job->rows + job->row_count; row++) {
        if (!row->failure || row->failure->status != FL_UNREACHABLE)
            continue;
        row->failure->status = FL_ERROR_IO;
        job->sample.unreachable += row->is_fair_sample;
        example = example ? example : row->failure;
    }
    return example ? fl_outage_check(job->sample, example, error) : FL_OK;
}

/* Reports the first failure that is no row's fault. If there is none, reports the first bad row
 * that cannot be replaced. The order is that of the slots, so timing does not choose the error. */
static fl_status find_fatal_failure(const fl_job *job, fl_error *error) {
    const fl_row *culprit = NULL;
    for (const fl_row *row = job->rows; row < job->rows + job->row_count; row++) {
        if (row->failure && row->failure->row < 0)
            return fl_error_copy(error, row->failure);
        if (row->failure && !culprit &&
            (!job->settings->replace_bad_rows || row->substitutes == MAX_SUBSTITUTES))
            culprit = row;
    }
    if (!culprit)
        return FL_OK;
    fl_error_copy(error, culprit->replaced ? culprit->replaced : culprit->failure);
    if (culprit->replaced)
        fl_error_append(error, "; the %d rows tried in its place were bad too", MAX_SUBSTITUTES);
    return error->status;
}

static void replace_row(fl_job *job, int64_t slot) {
    fl_row *row = &job->rows[slot];
    if (row->substitutes++ == 0)
        row->replaced = row->failure;
    else
        fl_failure_free(row->failure);
    row->failure = NULL;
    job->has_replacements = true;
    for (int i = 0; i < job->variable_count; i++)
        if (job->variables[i].missing)
            job->variables[i].missing[slot] = false;
    fl_substitute substitute = fl_epoch_substitute(
        job->epoch, job->step, (fl_pick){row->id, job->keys[slot]}, row->substitutes - 1);
    row->is_fair_sample = substitute.is_fair_sample;
    job->sample.size += substitute.is_fair_sample;
    place_row(job, slot, substitute.pick);
}

static void replace_failed_rows(fl_job *job) {
    bool any = false;
    for (int64_t slot = 0; slot < job->row_count; slot++) {
        if (!job->rows[slot].failure)
            continue;
        replace_row(job, slot);
        any = true;
    }
    if (!any || !job->passed_barrier)
        return;
    /* A batch-wide step must see the batch as it will be handed over, so every row starts again. */
    for (int64_t slot = 0; slot < job->row_count; slot++)
        place_row(job, slot, (fl_pick){job->rows[slot].id, job->keys[slot], job->deals[slot]});
    job->passed_barrier = false;
}

/* ---- Choosing the rows of a round */

enum { CAN_MOVE = FL_NONE, IS_FINISHED = INT32_MAX };

/* Returns the barrier that a row waits at, or else CAN_MOVE or IS_FINISHED. */
static int obstacle(const fl_job *job, int64_t slot) {
    const fl_route *route = fl_job_route(job, slot);
    int next = job->rows[slot].next_operation;
    if (next == fl_route_length(route))
        return IS_FINISHED;
    return next == FL_AT_SOURCE ? CAN_MOVE : fl_route_operation(route, next)->barrier;
}

/* Lists in `job->slots` the rows that have this obstacle, and returns their number. */
static int64_t list_slots(fl_job *job, int wanted) {
    int64_t count = 0;
    for (int64_t slot = 0; slot < job->row_count; slot++)
        if (obstacle(job, slot) == wanted)
            job->slots[count++] = slot;
    return count;
}

fl_status fl_job_choose_runs(fl_job *job, fl_error *error) {
    int64_t movable = list_slots(job, CAN_MOVE);
    if (movable > 0)
        return fl_job_cut_runs(job, movable, false, error);

    int first_barrier = IS_FINISHED;
    for (int64_t slot = 0; slot < job->row_count; slot++)
        first_barrier = (int)fl_min(first_barrier, obstacle(job, slot));
    if (first_barrier == IS_FINISHED)
        return FL_OK;
    job->passed_barrier = true;
    return fl_job_cut_runs(job, list_slots(job, first_barrier), true, error);
}

static fl_status plan_round(fl_batch_maker *maker, fl_job *job, bool is_first, fl_error *error) {
    if (is_first) {
        FL_TRY(fl_job_place_rows(job, error));
    } else {
        FL_TRY(judge_unreachable_rows(job, error));
        FL_TRY(find_fatal_failure(job, error));
        FL_TRY(fl_job_check_wanted(job, error));
        replace_failed_rows(job);
    }
    return fl_job_choose_runs(job, error);
}

fl_batch_maker fl_route_maker = {.plan_round = plan_round, .follows_routes = true};

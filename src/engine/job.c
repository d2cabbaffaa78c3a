#include "engine/job.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "order/split.h"

enum {
    MAX_SUBSTITUTES = 100,
    /* Enough that taking the interpreter's lock is a small part of a call. */
    ROWS_IN_CALLBACK_RUN = 16,
    ROWS_IN_LIGHT_RUN = 4096,
};

static fl_error out_of_memory = {FL_ERROR_MEMORY, -1, 0, "out of memory"};

fl_error *fl_failure_keep(const fl_error *error) {
    fl_error *copy = malloc(sizeof *copy);
    return copy ? memcpy(copy, error, sizeof *copy) : &out_of_memory;
}

void fl_failure_free(fl_error *failure) {
    if (failure != &out_of_memory)
        free(failure);
}

static int64_t array_bytes_per_row(const fl_plan *plan) {
    size_t per_range = sizeof(fl_claim) + sizeof(fl_buffer *);
    return (int64_t)(sizeof(fl_row) + 4 * sizeof(int64_t) + (size_t)plan->most_ranges * per_range);
}

int64_t fl_job_row_cost(const fl_plan *plan) {
    return array_bytes_per_row(plan) + (int64_t)sizeof(fl_run);
}

fl_job *fl_job_create(const fl_job_settings *settings, fl_epoch *epoch, int64_t step) {
    fl_job *job = calloc(1, sizeof *job);
    if (!job)
        return NULL;
    job->settings = settings;
    job->epoch = fl_epoch_retain(epoch);
    job->step = step;
    job->row_count = fl_epoch_batch_rows(epoch, step);
    return job;
}

static void free_variables(fl_job *job) {
    for (int i = 0; job->storage && i < fl_plan_variable_count(job->settings->plan); i++)
        fl_column_free(&job->variables[i]);
}

void fl_job_destroy(fl_job *job) {
    free_variables(job);
    for (int64_t slot = 0; job->storage && slot < job->row_count; slot++) {
        if (!job->rows[slot].failure && !job->rows[slot].replaced)
            continue;
        fl_failure_free(job->rows[slot].failure);
        fl_failure_free(job->rows[slot].replaced);
    }
    fl_buffer_release(job->storage);
    fl_buffer_release(job->run_storage);
    fl_batch_release(job->batch);
    fl_failure_free(job->failure);
    fl_epoch_release(job->epoch);
    free(job);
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
    job->keys = carve(&rest, rows, sizeof(uint64_t));
    job->frozen_keys = carve(&rest, rows, sizeof(uint64_t));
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

/* At the last cache that has it, or else at its source. */
static int16_t find_start(const fl_job *job, const fl_route *route, const fl_row *row) {
    for (int i = fl_route_length(route) - 1; i >= 0; i--) {
        const fl_operation *operation = fl_route_operation(route, i);
        const fl_step *step = fl_operation_step(operation);
        if (step->class == &fl_cache_class &&
            fl_cache_step_has(step, job->bound + operation->outputs.first,
                              fl_row_id_at(job->settings->plan, row, operation)))
            return (int16_t)(i + 1);
    }
    return 0;
}

static inline void place_row(fl_job *job, int64_t slot, fl_pick pick) {
    fl_row *row = &job->rows[slot];
    row->id = pick.id;
    const fl_plan *plan = job->settings->plan;
    row->location = plan->ids_are_rows ? (fl_location){0, pick.id}
                                       : fl_dataset_locate(plan->dataset, pick.id, INT64_MAX);
    row->progress = 0;
    const fl_route *route = fl_plan_route(plan, row->location.leaf);
    const fl_vector *starts = &route->source->block_set_starts;
    row->block_set =
        route->goes_by_block_set
            ? (int32_t)fl_find_start(starts->data, (int64_t)FL_VECTOR_COUNT(starts, int64_t),
                                     row->location.row)
            : 0;
    job->keys[slot] = pick.key;
    if (route->has_cache) {
        job->frozen_keys[slot] = fl_hash(route->source->identity, (uint64_t)row->location.row);
        row->progress = find_start(job, route, row);
    }
}

static fl_status start(fl_job *job, fl_error *error) {
    const fl_job_settings *settings = job->settings;
    FL_TRY(allocate_arrays(job, error));
    for (int i = 0; i < fl_plan_variable_count(settings->plan); i++) {
        const fl_variable *variable = fl_plan_variable(settings->plan, i);
        if (variable->used)
            FL_TRY(fl_column_init_output(
                &job->variables[i], &variable->type, job->row_count, variable->dense,
                settings->budget,
                i < fl_schema_count(&settings->plan->outputs) ? settings->output_allocator : NULL,
                error));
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

/* The first failure that is no row's fault or, failing that, the first that cannot be mended. */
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

static void replace_failed_rows(fl_job *job) {
    bool any = false;
    for (int64_t slot = 0; slot < job->row_count; slot++) {
        fl_row *row = &job->rows[slot];
        if (!row->failure)
            continue;
        if (row->substitutes++ == 0)
            row->replaced = row->failure;
        else
            fl_failure_free(row->failure);
        row->failure = NULL;
        for (int i = 0; i < fl_plan_variable_count(job->settings->plan); i++)
            if (job->variables[i].missing)
                job->variables[i].missing[slot] = false;
        place_row(job, slot, fl_epoch_substitute(job->epoch, (fl_pick){row->id, job->keys[slot]}));
        any = true;
    }
    /* A batch-wide step must see the batch as it will be handed over. */
    for (int64_t slot = 0; any && job->passed_barrier && slot < job->row_count; slot++)
        place_row(job, slot, (fl_pick){job->rows[slot].id, job->keys[slot]});
    job->passed_barrier &= !any;
}

static const fl_route *route_of(const fl_job *job, int64_t slot) {
    return fl_plan_route(job->settings->plan, job->rows[slot].location.leaf);
}

enum { ROW_IS_DONE = -2 };

/* The barrier that a row waits at, FL_NONE if it can move, or ROW_IS_DONE. */
static int obstacle(const fl_job *job, int64_t slot) {
    const fl_route *route = route_of(job, slot);
    int operation = job->rows[slot].progress - 1;
    if (operation == fl_route_length(route))
        return ROW_IS_DONE;
    return operation < 0 ? FL_NONE : fl_route_operation(route, operation)->barrier;
}

static int64_t list_slots(fl_job *job, int wanted_obstacle) {
    int64_t count = 0;
    for (int64_t slot = 0; slot < job->row_count; slot++)
        if (obstacle(job, slot) == wanted_obstacle)
            job->slots[count++] = slot;
    return count;
}

/* Equal for rows that can go on together. */
static int64_t place_of(const fl_job *job, int64_t slot) {
    const fl_row *row = &job->rows[slot];
    const fl_plan *plan = job->settings->plan;
    return (row->progress * plan->dataset->leaves + row->location.leaf) * plan->most_block_sets +
           (row->progress == 0 ? row->block_set : 0);
}

/* A radix sort, because qsort would cost a mix more than all its other work on a row. */
static void sort_by_place(fl_job *job, int64_t count) {
    enum { DIGIT_BITS = 7, DIGITS = 1 << DIGIT_BITS };
    int64_t *unsorted = job->row_numbers, bits = 1;
    for (int shift = 0; bits >> shift > 0; shift += DIGIT_BITS) {
        int64_t next[DIGITS + 1] = {0};
        for (int64_t i = 0; i < count; i++) {
            unsorted[i] = job->slots[i];
            int64_t place = place_of(job, unsorted[i]);
            bits |= place;
            next[(place >> shift) % DIGITS + 1]++;
        }
        for (int digit = 0; digit < DIGITS; digit++)
            next[digit + 1] += next[digit];
        for (int64_t i = 0; i < count; i++)
            job->slots[next[(place_of(job, unsorted[i]) >> shift) % DIGITS]++] = unsorted[i];
    }
}

static int64_t affinity_group_of(const fl_job *job, int64_t slot) {
    const fl_route *route = route_of(job, slot);
    const fl_row *row = &job->rows[slot];
    return route->has_affinity && row->progress == 0 && row->substitutes == 0 && !job->row_by_row
               ? route->source->class->affinity_group(route->source, row->location.row)
               : FL_NO_AFFINITY;
}

static int64_t run_length(const fl_job *job, int64_t first, int64_t count) {
    const fl_route *route = route_of(job, job->slots[first]);
    bool is_early = route->starts_light && job->rows[job->slots[first]].progress == 0;
    int64_t affinity_group = affinity_group_of(job, job->slots[first]);
    int64_t most =
        route->is_heavy && !is_early && affinity_group == FL_NO_AFFINITY ? 1 : ROWS_IN_LIGHT_RUN;
    if (route->has_row_callback)
        most = fl_clamp(job->row_count / (4 * job->settings->threads), 1, ROWS_IN_CALLBACK_RUN);
    if (job->row_by_row || (route->has_views && !is_early))
        most = 1;
    int64_t length = 1, place = place_of(job, job->slots[first]);
    while (length < most && first + length < count &&
           place_of(job, job->slots[first + length]) == place &&
           affinity_group_of(job, job->slots[first + length]) == affinity_group)
        length++;
    return length;
}

static fl_run make_run(fl_job *job, int64_t first, int64_t count) {
    int64_t slot = job->slots[first], first_claim = first * job->settings->plan->most_ranges;
    const fl_route *route = route_of(job, slot);
    int progress = job->rows[slot].progress;
    int ranges =
        progress == 0 ? route->ranges : fl_operation_reads(fl_route_operation(route, progress - 1));
    bool in_one_block_set = progress == 0 && route->goes_by_block_set;
    return (fl_run){
        .job = job,
        .route = route,
        .progress = progress,
        .executor = progress == 0 ? FL_WORKERS : fl_route_operation(route, progress - 1)->callback,
        .count = count,
        .slots = job->slots + first,
        .rows = job->row_numbers + first,
        .ranges = ranges,
        .in_one_block_set = in_one_block_set,
        .claim_count = (in_one_block_set ? 1 : count) * ranges,
        .claims = job->claims + first_claim,
        .bytes = job->bytes + first_claim,
        .affinity_group = affinity_group_of(job, slot),
    };
}

static fl_status make_runs(fl_job *job, int64_t count, bool as_one, fl_error *error) {
    const fl_plan *plan = job->settings->plan;
    if (!as_one && (plan->dataset->leaves * plan->most_block_sets > 1 || plan->has_cache))
        sort_by_place(job, count);
    int64_t runs = 0;
    for (int64_t first = 0; first < count; runs++)
        first += as_one ? count : run_length(job, first, count);
    FL_TRY(fl_buffer_create(job->settings->budget, runs * (int64_t)sizeof(fl_run),
                            &job->run_storage, error));
    job->runs = (fl_run *)job->run_storage->data;
    for (int64_t first = 0; first < count; first += job->runs[job->run_count++].count)
        job->runs[job->run_count] =
            make_run(job, first, as_one ? count : run_length(job, first, count));
    return FL_OK;
}

static fl_status add_valid_column(fl_job *job, fl_error *error) {
    fl_column valid;
    FL_TRY(fl_column_init_output(&valid, &(fl_type){.dtype = FL_BOOL}, job->row_count, true,
                                 job->settings->budget, job->settings->output_allocator, error));
    int64_t real_rows = fl_epoch_real_rows(job->epoch, job->step);
    for (int64_t slot = 0; slot < job->row_count; slot++)
        valid.storage->data[slot] = slot < real_rows && !(job->rows && job->rows[slot].replaced);
    return fl_batch_adopt(job->batch, "valid", &valid, error);
}

static fl_status assemble_batch(fl_job *job, fl_column *columns, fl_error *error) {
    const fl_schema *outputs = &job->settings->plan->outputs;
    FL_TRY(fl_batch_create(job->row_count, &job->batch, error));
    job->batch->kind = FL_BATCH_FINISHED;
    for (int i = 0; i <= fl_schema_count(outputs); i++) {
        if (i == job->settings->valid_at)
            FL_TRY(add_valid_column(job, error));
        if (i == fl_schema_count(outputs))
            break;
        if (columns[i].type.even_within_batch)
            FL_TRY(fl_column_stack(&columns[i], error));
        FL_TRY(fl_batch_adopt(job->batch, fl_schema_name(outputs, i), &columns[i], error));
    }
    return FL_OK;
}

static fl_status gather(fl_job *job, fl_column *columns, fl_pick *picks, fl_error *error) {
    const fl_plan *plan = job->settings->plan;
    for (int i = 0; i < fl_schema_count(&plan->outputs); i++)
        FL_TRY(fl_column_init_output(&columns[i], fl_schema_type(&plan->outputs, i), job->row_count,
                                     true, job->settings->budget, job->settings->output_allocator,
                                     error));
    fl_epoch_pick(job->epoch, job->step, picks);
    int64_t *ids = (int64_t *)(picks + job->row_count);
    for (int64_t slot = 0; slot < job->row_count; slot++)
        ids[slot] = picks[slot].id;
    FL_TRY(fl_row_store_gather(job->settings->row_store, ids, columns, error));
    return assemble_batch(job, columns, error);
}

/* Packed rows need no rounds. */
static fl_status gather_from_row_store(fl_job *job, fl_error *error) {
    int64_t count = fl_schema_count(&job->settings->plan->outputs), start = fl_now();
    int64_t size = count * (int64_t)sizeof(fl_column);
    fl_buffer *room;
    FL_TRY(fl_buffer_create(job->settings->budget,
                            size + job->row_count * (int64_t)(sizeof(fl_pick) + sizeof(int64_t)),
                            &room, error));
    fl_column *columns = memset(room->data, 0, (size_t)size);
    fl_status status = gather(job, columns, (fl_pick *)(columns + count), error);
    for (int64_t i = 0; i < count; i++)
        fl_column_free(&columns[i]);
    fl_buffer_release(room);
    job->totals.times[FL_STAGE_DECODE] += fl_now() - start;
    return status;
}

static fl_status plan_round(fl_job *job, fl_error *error) {
    if (job->storage)
        FL_TRY(find_fatal_failure(job, error));
    if (atomic_load(&job->halted))
        return FL_FAIL(error, FL_ERROR_CANCELLED, "the batch was cancelled");
    if (job->settings->row_store)
        return gather_from_row_store(job, error);
    if (!job->storage)
        FL_TRY(start(job, error));
    replace_failed_rows(job);
    int64_t movable = list_slots(job, FL_NONE);
    if (movable > 0)
        return make_runs(job, movable, false, error);

    int earliest_barrier = ROW_IS_DONE;
    for (int64_t slot = 0; slot < job->row_count; slot++)
        earliest_barrier = (int)fl_max(earliest_barrier, obstacle(job, slot));
    if (earliest_barrier == ROW_IS_DONE && job->settings->filled)
        FL_TRY(fl_row_store_write(job->settings->filled, job->rows[0].id, job->variables, error));
    if (earliest_barrier == ROW_IS_DONE)
        return assemble_batch(job, job->variables, error);
    job->passed_barrier = true;
    return make_runs(job, list_slots(job, earliest_barrier), true, error);
}

/* Whether handing the runs to other threads would cost more than their work, as it does when a mix
 * of tables has a few rows of each. */
static bool runs_inline(const fl_job *job) {
    int64_t rows = 0;
    for (const fl_run *run = job->runs; run < job->runs + job->run_count; run++) {
        if (run->route->is_heavy || run->route->has_row_callback || run->claim_count > 0 ||
            run->executor != FL_WORKERS)
            return false;
        rows += run->count;
    }
    return rows > 0 && rows <= ROWS_IN_LIGHT_RUN;
}

static void start_round(fl_job *job) {
    fl_buffer_release(job->run_storage);
    job->run_storage = NULL;
    job->run_count = 0;
    fl_error error;
    if (plan_round(job, &error) != FL_OK) {
        job->failure = fl_failure_keep(&error);
        fl_batch_release(job->batch);
        job->batch = NULL;
    }
}

bool fl_job_next_round(fl_job *job) {
    /* Whether a row fits must not depend on what they hold. */
    fl_indexes_each(job->settings->indexes, job->row_by_row ? fl_kv_forget : fl_kv_sync);
    for (start_round(job); runs_inline(job); start_round(job)) {
        for (fl_run *run = job->runs; run < job->runs + job->run_count; run++) {
            fl_run_advance(run);
            fl_totals_add(&job->totals, &run->totals);
        }
    }
    if (job->run_count == 0)
        free_variables(job);
    return job->run_count > 0;
}

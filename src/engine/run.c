/* Takes one run of rows along its route. */
#include <stdio.h>

#include "base/clock.h"
#include "base/threads/cancel_scope.h"
#include "column/numbers.h"
#include "engine/job.h"

static bool is_fault_of_row(fl_status status) {
    return status != FL_ERROR_IO && status != FL_ERROR_MEMORY && status != FL_ERROR_CANCELLED;
}

static void say_where(const fl_run *run, const fl_row *row, fl_error *error) {
    const fl_source *source = fl_plan_route(run->job->settings->plan, row->location.leaf)->source;
    if (!source->class->describe && row->location.row == row->id) {
        fl_error_prefix(error, "row %lld", (long long)row->id);
        return;
    }
    char place[PATH_MAX];
    if (source->class->describe)
        source->class->describe(source, row->location.row, place, sizeof place);
    else
        snprintf(place, sizeof place, "item %lld", (long long)row->location.row);
    fl_error_prefix(error, "%s (row %lld)", place, (long long)row->id);
}

void fl_run_fail(fl_run *run, int64_t index, bool row_at_fault, const fl_error *cause) {
    fl_job *job = run->job;
    fl_row *row = &job->rows[run->slots[index]];
    if (row->failure || (cause->status == FL_ERROR_CANCELLED && atomic_load(&job->halted)))
        return;
    run->has_failures = true;
    fl_error error = *cause;
    say_where(run, row, &error);
    if (!row_at_fault && run->count > 1)
        fl_error_prefix(&error, "in %lld rows that begin with", (long long)run->count);
    error.row = row_at_fault && is_fault_of_row(error.status) ? row->id : -1;
    row->failure = fl_failure_keep(&error);
    if (row->failure->row < 0)
        atomic_store(&job->halted, true);
}

/* Each works on `count` rows from `first`, and on failure says in `done` which was at fault. */
typedef fl_status rows_function(fl_run *run, int64_t first, int64_t count, int64_t *done,
                                fl_error *error);

static fl_status decode_rows(fl_run *run, int64_t first, int64_t count, int64_t *done,
                             fl_error *error) {
    const fl_route *route = run->route;
    for (int64_t i = first; i < first + count; i++)
        run->rows[i] = run->job->rows[run->slots[i]].location.row;
    fl_source_work work = {
        .scattered = route->scattered,
        .in_one_block_set = run->in_one_block_set,
        .count = count,
        .rows = run->rows + first,
        .slots = run->slots + first,
        .bytes = run->bytes + (run->in_one_block_set ? 0 : first * route->ranges),
        .columns = run->job->bound + route->columns.first,
    };
    int64_t start = fl_now();
    fl_status status = route->source->class->decode(route->source, &work, error);
    run->totals.times[FL_STAGE_DECODE] += fl_now() - start;
    *done = work.done;
    return status;
}

/* Bytes that were downloaded are known by their address, and not by the table that holds that. */
static void name_downloads(const fl_run *run, const fl_operation *failed, int64_t slot,
                           fl_error *error) {
    fl_column *const *bound = run->job->bound;
    for (const fl_operation *earlier = fl_route_operation(run->route, 0); earlier < failed;
         earlier++) {
        for (int i = 0; fl_operation_reads(earlier) && i < failed->inputs.count; i++) {
            if (bound[failed->inputs.first + i] != bound[earlier->outputs.first])
                continue;
            fl_array address = fl_column_get(bound[earlier->inputs.first], slot);
            if (address.data)
                fl_error_prefix(error, "%.*s", (int)address.size, (const char *)address.data);
        }
    }
}

static fl_status apply_operation(fl_run *run, int64_t first, int64_t count, int64_t *done,
                                 fl_error *error) {
    fl_job *job = run->job;
    const fl_operation *operation = fl_route_operation(run->route, run->progress - 1);
    const fl_step *step = fl_operation_step(operation);
    for (int64_t i = first; step->class->needs_rows && i < first + count; i++)
        run->rows[i] = fl_row_id_at(job->settings->plan, &job->rows[run->slots[i]], operation);
    fl_step_work work = {
        .count = count,
        .slots = run->slots + first,
        .rows = run->rows + first,
        .keys = operation->is_frozen ? job->frozen_keys : job->keys,
        .bytes = run->bytes + first,
        .inputs = job->bound + operation->inputs.first,
        .outputs = job->bound + operation->outputs.first,
        .chain = operation->chain.data,
        .chain_length = (int)FL_VECTOR_COUNT(&operation->chain, fl_placed_step),
        .budget = job->settings->budget,
        .cancelled = &job->halted,
        .indexes.kv = job->row_by_row
                          ? NULL
                          : fl_indexes_kv(job->settings->indexes,
                                          run->route - fl_plan_route(job->settings->plan, 0)),
        .shared = operation->is_view ? run->shared : NULL,
        .carried = run->affinity_group == FL_NO_AFFINITY ? NULL : &run->carried,
    };
    int64_t start = fl_now();
    fl_cancel_scope before = fl_cancel_scope_swap((fl_cancel_scope){.stop = &job->halted});
    fl_status status = step->class->run(step, &work, error);
    fl_cancel_scope_swap(before);
    if (status == FL_ERROR_DATA && work.done >= 0)
        name_downloads(run, operation, work.slots[work.done], error);
    run->totals.indexes_found += work.indexes.found;
    run->totals.indexes_built += work.indexes.built;
    run->totals.values_not_kept += work.values_not_kept;
    run->totals.frames_decoded += work.frames_decoded;
    run->totals.bytes_read += work.bytes_read;
    fl_stage stage = operation->callback == FL_NONE ? FL_STAGE_TRANSFORM : FL_STAGE_CALLBACK;
    run->totals.times[stage] += fl_now() - start - work.decode_time;
    run->totals.times[FL_STAGE_DECODE] += work.decode_time;
    *done = work.done;
    return status;
}

static bool has_failed(const fl_run *run, int64_t index) {
    return run->job->rows[run->slots[index]].failure != NULL;
}

/* One bad row must not take the rest of the run with it. */
static void apply_around_failures(fl_run *run, rows_function *apply) {
    for (int64_t first = 0; first < run->count && !atomic_load(&run->job->halted);) {
        int64_t count = 0, done;
        if (!run->has_failures)
            count = run->count - first;
        while (first + count < run->count && !has_failed(run, first + count))
            count++;
        fl_error error;
        if (count > 0 && apply(run, first, count, &done, &error) != FL_OK) {
            count = done < 0 ? 0 : done;
            fl_run_fail(run, first + count, done >= 0, &error);
        }
        first += count + 1;
    }
}

/* An address is kept, for messages. */
static void free_expired(const fl_run *run) {
    const fl_operation *operation = fl_route_operation(run->route, run->progress - 1);
    fl_bindings expired = fl_operation_reads(operation) ? (fl_bindings){0} : operation->expired;
    for (int column = expired.first; column < expired.first + expired.count; column++)
        for (int64_t i = 0; i < run->count; i++)
            fl_column_clear(run->job->bound[column], run->slots[i]);
}

/* `name` is NULL for the input of a step. */
static void refuse_nulls(fl_run *run, const fl_column *column, const char *name) {
    if (!column->type.nullable ||
        (column->dense && !fl_column_any_missing(column, (fl_slots){run->slots, run->count})))
        return;
    for (int64_t i = 0; i < run->count; i++) {
        if (!fl_column_lacks_number(column, run->slots[i]))
            continue;
        fl_error error;
        fl_refuse_null(column, name, &error);
        fl_run_fail(run, i, true, &error);
    }
}

static void check_inputs(fl_run *run, const fl_operation *operation) {
    for (int i = 0;
         !fl_operation_step(operation)->class->takes_nulls && i < operation->inputs.count; i++)
        refuse_nulls(run, run->job->bound[operation->inputs.first + i], NULL);
}

static void check_outputs(fl_run *run) {
    const fl_schema *outputs = &run->job->settings->plan->outputs;
    for (int i = 0; !run->job->settings->keeps_nulls && i < fl_schema_count(outputs); i++)
        refuse_nulls(run, &run->job->variables[i], fl_schema_name(outputs, i));
}

static void keep_survivors(fl_run *run) {
    int64_t kept = 0;
    for (int64_t i = 0; i < run->count; i++) {
        if (run->has_failures && has_failed(run, i))
            continue;
        run->job->rows[run->slots[i]].progress++;
        run->slots[kept++] = run->slots[i];
    }
    run->count = kept;
    run->progress++;
}

static bool advance(fl_run *run) {
    for (;;) {
        bool at_source = run->progress == 0;
        bool batch_wide =
            !at_source && fl_route_operation(run->route, run->progress - 1)->barrier != FL_NONE;
        if (!at_source)
            check_inputs(run, fl_route_operation(run->route, run->progress - 1));
        apply_around_failures(run, at_source ? decode_rows : apply_operation);
        /* Light rows cost less to free all together, with the job. */
        if (!at_source && (run->route->is_heavy || run->route->has_row_callback))
            free_expired(run);
        if (run->progress == fl_route_length(run->route) && !atomic_load(&run->job->halted))
            check_outputs(run);
        keep_survivors(run);
        if (batch_wide || run->count == 0 || run->progress > fl_route_length(run->route) ||
            atomic_load(&run->job->halted))
            return false;
        const fl_operation *next = fl_route_operation(run->route, run->progress - 1);
        if (next->barrier != FL_NONE || fl_operation_reads(next))
            return false;
        if (next->callback != run->executor) {
            run->executor = next->callback;
            return true;
        }
    }
}

bool fl_run_advance(fl_run *run) {
    fl_shared_image shared = {0};
    run->shared = &shared;
    bool goes_on = advance(run);
    run->shared = NULL;
    fl_shared_image_clear(&shared);
    return goes_on;
}

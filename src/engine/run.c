#include "engine/run.h"

#include <stdio.h>

#include "base/assert.h"
#include "base/clock.h"
#include "base/threads/cancel_scope.h"
#include "column/nested.h"
#include "column/numbers.h"
#include "engine/collation/collate.h"

/* Returns the number by which messages call the row. */
static int64_t number_of(const fl_job *job, int64_t slot) {
    const fl_job_settings *settings = job->settings;
    return fl_dataset_locate(settings->plan->dataset, job->rows[slot].id, settings->naming_level)
        .row;
}

fl_row_place fl_job_place(const fl_job *job, int64_t slot) {
    const fl_source *source = fl_job_route(job, slot)->source;
    long long number = number_of(job, slot), in_source = job->rows[slot].location.row;
    fl_row_place place;
    if (source->class->describe) {
        source->class->describe(source, in_source, place.text, PATH_MAX);
        size_t length = strlen(place.text);
        snprintf(place.text + length, sizeof place.text - length, " (row %lld)", number);
    } else if (in_source == number) {
        snprintf(place.text, sizeof place.text, "row %lld", number);
    } else {
        snprintf(place.text, sizeof place.text, "item %lld (row %lld)", in_source, number);
    }
    return place;
}

void fl_run_fail(fl_run *run, int64_t index, bool row_at_fault, const fl_error *cause) {
    fl_job *job = run->job;
    fl_row *row = &job->rows[run->slots[index]];
    if (row->failure || (cause->status == FL_ERROR_CANCELLED && atomic_load(&job->halted)))
        return;
    run->has_failures = true;
    fl_error error = *cause;
    int64_t id = number_of(job, run->slots[index]);
    fl_error_prefix(&error, "%s", fl_job_place(job, run->slots[index]).text);
    if (!row_at_fault && run->count > 1)
        fl_error_prefix(&error, "in %lld rows that begin with", (long long)run->count);
    error.row = row_at_fault && fl_is_fault_of_row(error.status) ? id : -1;
    row->failure = fl_failure_keep(&error);
    if (row->failure->row < 0)
        atomic_store(&job->halted, true);
}

/* Works on `count` of a run's rows, starting at `first`. `done` is as in an fl_step_work. */
typedef fl_status rows_function(fl_run *run, int64_t first, int64_t count, int64_t *done,
                                fl_error *error);

static fl_status decode_rows(fl_run *run, int64_t first, int64_t count, int64_t *done,
                             fl_error *error) {
    const fl_route *route = run->route;
    for (int64_t i = first; i < first + count; i++)
        run->row_numbers[i] = run->job->rows[run->slots[i]].location.row;
    fl_source_work work = {
        .scattered = route->scattered,
        .in_one_block_set = run->in_one_block_set,
        .count = count,
        .rows = run->row_numbers + first,
        .slots = run->slots + first,
        .bytes = run->bytes + (run->in_one_block_set ? 0 : first * route->ranges),
        .columns = run->job->bound + route->columns.first,
        .string_maps = route->string_maps,
        .deals = route->follows_deals ? run->job->deals : NULL,
    };
    int64_t start = fl_now();
    fl_cancel_scope before = fl_cancel_scope_swap((fl_cancel_scope){.stop = &run->job->halted});
    fl_status status = route->source->class->decode(route->source, &work, error);
    fl_cancel_scope_swap(before);
    run->totals.times[FL_STAGE_DECODE] += fl_now() - start;
    run->totals.counters[FL_BYTES_READ] += work.bytes_read;
    *done = work.done;
    return status;
}

/* If the failed operation's input is an object that an earlier step had read, puts that object's
 * address in the message. The row's own place would name only the table that holds the address. */
static void name_objects(const fl_run *run, const fl_operation *failed, int64_t slot,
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

static void keep_warning(fl_run *run, const fl_step_work *work) {
    const fl_row *row = &run->job->rows[work->warning_slot];
    fl_error warning;
    fl_error_set(&warning, FL_OK, "%s", work->warning);
    name_objects(run, fl_run_operation(run), work->warning_slot, &warning);
    fl_error_prefix(&warning, "%s", fl_job_place(run->job, work->warning_slot).text);
    warning.row = row->id;
    run->warning = fl_failure_keep(&warning);
}

/* Moves a warning to `kept`, or frees it. Choosing by id keeps timing from deciding which row is
 * named. */
static void merge_warning(fl_error **kept, fl_error **warning) {
    bool is_first = *warning && (!*kept || (*warning)->row < (*kept)->row);
    fl_failure_free(is_first ? *kept : *warning);
    if (is_first)
        *kept = *warning;
    *warning = NULL;
}

void fl_run_report(fl_run *run) {
    fl_totals_add(&run->job->totals, &run->totals);
    merge_warning(&run->job->warning, &run->warning);
}

static fl_status apply_operation(fl_run *run, int64_t first, int64_t count, int64_t *done,
                                 fl_error *error) {
    fl_job *job = run->job;
    const fl_operation *operation = fl_run_operation(run);
    const fl_step *step = fl_operation_step(operation);
    for (int64_t i = first; operation->traits->needs_ids && i < first + count; i++)
        run->row_numbers[i] =
            fl_row_id_at(job->settings->plan, &job->rows[run->slots[i]], operation);
    fl_step_work work = {
        .count = count,
        .slots = run->slots + first,
        .ids = run->row_numbers + first,
        .keys = operation->is_frozen ? job->frozen_keys : job->keys,
        .bytes = run->bytes + first,
        .inputs = job->bound + operation->inputs.first,
        .input_count = operation->inputs.count,
        .outputs = job->bound + operation->outputs.first,
        .chain = operation->chain.data,
        .chain_length = (int)FL_VECTOR_COUNT(&operation->chain, fl_placed_step),
        .budget = job->settings->budget,
        .workers = job->settings->plan->workers,
        .cancelled = &job->halted,
        .loader_state =
            job->row_by_row ? NULL : fl_loader_states_get(job->settings->loader_states, operation),
        .route = run->route - fl_plan_route(job->settings->plan, 0),
        .run_state = operation->shares_input ? &run->run_state : NULL,
        .group_state = run->affinity_group == FL_NO_AFFINITY ? NULL : &run->group_state,
    };
    int64_t start = fl_now();
    fl_cancel_scope before = fl_cancel_scope_swap((fl_cancel_scope){.stop = &job->halted});
    fl_status status = step->class->run(step, &work, error);
    fl_cancel_scope_swap(before);
    if (status == FL_ERROR_DATA && work.done >= 0)
        name_objects(run, operation, work.slots[work.done], error);
    if (work.warning && !run->warning)
        keep_warning(run, &work);
    for (int i = 0; i < FL_COUNTER_COUNT; i++)
        run->totals.counters[i] += work.counters[i];
    fl_stage stage =
        operation->executor == FL_ENGINE_THREADS ? FL_STAGE_TRANSFORM : FL_STAGE_CALLBACK;
    run->totals.times[stage] += fl_now() - start - work.decode_time - work.waiting_time;
    run->totals.times[FL_STAGE_DECODE] += work.decode_time;
    *done = work.done;
    return status;
}

static bool has_failed(const fl_run *run, int64_t index) {
    return run->job->rows[run->slots[index]].failure != NULL;
}

/* Applies the function to the rows that have not failed, and carries on past a bad row. */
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

/* Frees the inputs that no later operation needs. An object's address is kept, for messages. */
static void free_expired(const fl_run *run) {
    const fl_operation *operation = fl_run_operation(run);
    fl_bindings expired = fl_operation_reads(operation) ? (fl_bindings){0} : operation->expired;
    for (int column = expired.first; column < expired.first + expired.count; column++)
        for (int64_t i = 0; i < run->count; i++)
            fl_column_clear(run->job->bound[column], run->slots[i]);
}

/* Fails each row that has a null number in the column. `name` is NULL for a step's input. */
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

static void refuse_ragged_rows(fl_run *run, const fl_column *column) {
    for (int64_t i = 0; column->type.may_be_nested && i < run->count; i++) {
        if (fl_column_get(column, run->slots[i]).dtype != FL_NESTED)
            continue;
        fl_error error;
        fl_refuse_ragged(&column->type, &error);
        fl_error_prefix(&error, "a step's input");
        fl_run_fail(run, i, true, &error);
    }
}

static void check_inputs(fl_run *run, const fl_operation *operation) {
    for (int i = 0; i < operation->inputs.count; i++) {
        /* A columnwise step has no input for a result that is not wanted. */
        const fl_column *input = run->job->bound[operation->inputs.first + i];
        if (input && !operation->traits->takes_nested)
            refuse_ragged_rows(run, input);
        if (input && !operation->traits->takes_nulls)
            refuse_nulls(run, input, NULL);
    }
}

/* A collator would take an empty row for padding. If the step that is left to the collator would
 * have refused the row, this refuses it instead. */
static void refuse_empty_rows(fl_run *run, int output) {
    const fl_plan *plan = run->job->settings->plan;
    const fl_dataset *node = plan->deferred_scalings[output].node;
    if (!fl_plan_collator_scaling(plan, output) || node->traits.takes_nulls)
        return;
    for (int64_t i = 0; i < run->count; i++) {
        if (fl_row_has_values(&run->job->variables[output], run->slots[i]))
            continue;
        fl_error error;
        fl_error_set(&error, FL_ERROR_DATA, "%s: its input is missing or empty",
                     node->step->class->name);
        fl_run_fail(run, i, true, &error);
    }
}

static void check_outputs(fl_run *run) {
    const fl_schema *outputs = &run->job->settings->plan->outputs;
    for (int i = 0; i < fl_schema_count(outputs); i++) {
        refuse_empty_rows(run, i);
        if (!run->job->settings->keeps_nulls)
            refuse_nulls(run, &run->job->variables[i], fl_schema_name(outputs, i));
    }
}

static void keep_survivors(fl_run *run) {
    int64_t kept = 0;
    for (int64_t i = 0; i < run->count; i++) {
        if (run->has_failures && has_failed(run, i))
            continue;
        run->job->rows[run->slots[i]].next_operation++;
        run->slots[kept++] = run->slots[i];
    }
    run->count = kept;
    run->next_operation++;
}

/* Takes the run's rows through their source, or through their next operation. */
static void take_one_step(fl_run *run) {
    const fl_route *route = run->route;
    if (run->next_operation == FL_AT_SOURCE) {
        apply_around_failures(run, decode_rows);
    } else {
        FL_ASSERT(fl_run_operation(run)->executor == run->executor);
        check_inputs(run, fl_run_operation(run));
        apply_around_failures(run, apply_operation);
        /* Light rows cost less to free all together, with the job. */
        if (route->is_heavy || route->has_row_executor || run->job->row_by_row)
            free_expired(run);
    }
    if (run->next_operation + 1 == fl_route_length(route) && !atomic_load(&run->job->halted))
        check_outputs(run);
    keep_survivors(run);
}

static bool advance(fl_run *run) {
    for (;;) {
        /* The rows at a barrier may be on different routes, so they cannot go on together. */
        bool at_barrier =
            run->next_operation != FL_AT_SOURCE && fl_run_operation(run)->barrier != FL_NONE;
        take_one_step(run);
        if (at_barrier || run->count == 0 || run->next_operation == fl_route_length(run->route) ||
            run->job->settings->maker->delegates || atomic_load(&run->job->halted))
            return false;
        /* A barrier, or an operation that needs a read, starts in the next round. */
        const fl_operation *next = fl_run_operation(run);
        if (next->barrier != FL_NONE || fl_operation_reads(next))
            return false;
        if (next->executor != run->executor) {
            run->executor = next->executor;
            return true;
        }
    }
}

static bool advance_and_drop_state(fl_run *run) {
    bool goes_on = advance(run);
    fl_carried_state_drop(&run->run_state);
    return goes_on;
}

/* Takes one row of a bundle along its route, as if the row had a run to itself. */
static void advance_alone(fl_run *bundle, int64_t index) {
    fl_run alone = {
        .job = bundle->job,
        .route = bundle->route,
        .next_operation = bundle->next_operation,
        .executor = FL_ENGINE_THREADS,
        .count = 1,
        .slots = bundle->slots + index,
        .row_numbers = bundle->row_numbers + index,
        .has_failures = bundle->has_failures,
        .in_one_block_set = bundle->in_one_block_set,
        .bytes = bundle->bytes + (bundle->in_one_block_set ? 0 : index * bundle->ranges),
        .affinity_group = FL_NO_AFFINITY,
    };
    advance_and_drop_state(&alone);
    bundle->has_failures |= alone.has_failures;
    fl_totals_add(&bundle->totals, &alone.totals);
    merge_warning(&bundle->warning, &alone.warning);
}

/* A bundle that has a failed row is not timed, because a row that fails early would make the route
 * seem cheap. */
static void advance_bundle(fl_run *bundle) {
    const fl_job *job = bundle->job;
    int64_t start = fl_now(), leaf = job->rows[bundle->slots[0]].location.leaf;
    for (int64_t i = 0; i < bundle->count && !atomic_load(&job->halted); i++)
        advance_alone(bundle, i);
    if (!bundle->has_failures && !atomic_load(&job->halted))
        fl_row_time_note(&job->settings->row_times[leaf], bundle->count, fl_now() - start);
}

bool fl_run_advance(fl_run *run) {
    if (run->job->is_collating)
        fl_collate_run(run);
    else if (run->is_bundle)
        advance_bundle(run);
    else
        return advance_and_drop_state(run);
    return false;
}

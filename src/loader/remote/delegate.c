/* The maker that has an actor make each batch. */
#include <stdlib.h>

#include "engine/collation/collate_fn.h"
#include "engine/rounds.h"
#include "engine/run.h"
#include "loader/remote/remote.h"
#include "loader/remote/sent_batch.h"
#include "order/state.h"

typedef struct delegating_maker {
    fl_batch_maker base;
    fl_remote_terms terms; /* They leave out the ranks, which can change. */
    /* The plan that the actors follow. It says which outputs arrive unscaled. */
    const fl_plan *actors_plan;
} delegating_maker;

/* One job's request. */
typedef struct request {
    fl_exchange exchange;
    const delegating_maker *maker;
    fl_job *job;
    char *state; /* NULL if the request names the batch's rows. */
} request;

/* ---- Writing the request */

static void write_names(fl_wire *wire, fl_names names) {
    for (size_t i = 0; i < names.count; i++)
        fl_wire_put_text(wire, names.items[i]);
}

static void write_collation(fl_wire *wire, const fl_batch_layout *layout) {
    for (int i = 0; i < fl_batch_field_count(layout); i++)
        fl_wire_put_text(wire, fl_batch_field_at(layout, i)->name);
    fl_wire_put_text(wire, layout->collate_fn->callback.name);
    fl_collator *const *collators = (fl_collator *const *)layout->collators.data;
    for (size_t i = 0; i < FL_VECTOR_COUNT(&layout->collators, fl_collator *); i++) {
        fl_wire_put_text(wire, collators[i]->column);
        fl_wire_put_text(wire, collators[i]->class->name);
        fl_wire_put_text(wire, collators[i]->arguments);
    }
}

static void write_terms(fl_wire *wire, const request *self) {
    const fl_order *order = fl_epoch_order(self->job->epoch);
    const fl_batch_layout *layout = self->job->settings->layout;
    /* An actor compares these bytes with the last request's, so the padding is copied too. */
    fl_remote_terms terms;
    memcpy(&terms, &self->maker->terms, sizeof terms);
    terms.rank = order->rank;
    terms.world_size = order->world_size;
    if (!self->state) {
        terms.sends_batches = true;
        terms.batch_size = fl_order_most_rows(order);
        terms.shuffle = FL_SHUFFLE_GLOBAL;
        terms.drop_last = false;
        terms.rank = 0;
        terms.world_size = 1;
    }
    fl_wire_put(wire, &terms, sizeof terms);
    if (terms.has_collate_fn) {
        write_collation(wire, layout);
    } else {
        write_names(wire, fl_strings_view(&layout->outputs));
        write_names(wire, fl_strings_view(&layout->collated));
    }
}

/* A row that failed here is left out. The actor meets the same fault, and deals with it. */
static void write_rows(fl_wire *wire, const fl_job *job) {
    for (int64_t slot = 0; slot < job->row_count; slot++) {
        if (job->rows[slot].next_operation == FL_AT_SOURCE)
            continue;
        fl_wire_put_number(wire, slot);
        fl_bindings columns = fl_job_route(job, slot)->columns;
        for (int i = columns.first; i < columns.first + columns.count; i++) {
            if (!job->bound[i])
                continue;
            fl_array value = fl_column_get(job->bound[i], slot);
            fl_wire_put_value(wire, &value);
        }
    }
}

static void write_request(fl_wire *wire, const request *self) {
    fl_wire terms = {0};
    write_terms(&terms, self);
    fl_wire_put_text(wire, FL_VERSION);
    fl_wire_put_number(wire, terms.size);
    write_terms(wire, self);
    if (self->state) {
        fl_wire_put_text(wire, self->state);
        fl_wire_put_number(wire, self->job->step);
    } else {
        fl_sent_batch_write(wire, self->job);
    }
    write_rows(wire, self->job);
}

/* ---- Reading the reply */

static void read_warning(fl_reader *in, fl_job *job) {
    fl_error warning;
    fl_error_set(&warning, FL_OK, "%s", fl_wire_get_text(in));
    if (warning.message[0] && !job->warning)
        job->warning = fl_failure_keep(&warning);
}

static fl_status read_replacements(fl_reader *in, fl_job *job, fl_error *error) {
    for (int64_t left = fl_wire_get_number(in); left > 0; left--) {
        int64_t slot = fl_wire_get_number(in);
        fl_error cause;
        fl_wire_get_error(in, &cause);
        in->failed |= slot < 0 || slot >= job->row_count || job->rows[slot].replaced;
        FL_TRY(fl_wire_check(in, error));
        job->rows[slot].replaced = fl_failure_keep(&cause);
        job->has_replacements = true;
    }
    return FL_OK;
}

/* Runs the step that the actor left out, from the reply's pixels into the output. */
static fl_status read_and_scale(fl_reader *in, fl_job *job, const fl_step *step, fl_column *output,
                                fl_error *error) {
    int64_t start = fl_now();
    for (int64_t slot = 0; slot < job->row_count; slot++)
        job->slots[slot] = slot;
    fl_column pixels = {0}, *input = &pixels;
    fl_step_work work = {.count = job->row_count,
                         .slots = job->slots,
                         .keys = job->keys,
                         .inputs = &input,
                         .outputs = &output,
                         .chain = &(fl_placed_step){.step = step},
                         .chain_length = 1,
                         .budget = job->settings->budget,
                         .cancelled = &job->halted};
    fl_status status = fl_wire_borrow_column(in, job->row_count, work.budget, &pixels, error);
    if (status == FL_OK)
        status = step->class->run(step, &work, error);
    fl_column_free(&pixels);
    job->totals.times[FL_STAGE_TRANSFORM] += fl_now() - start;
    return status;
}

static fl_status read_reply(fl_exchange *exchange, fl_reader *in, fl_error *error) {
    const request *self = FL_CONTAINER(exchange, request, exchange);
    fl_job *job = self->job;
    const fl_plan *plan = job->settings->plan;
    const fl_totals *totals = fl_wire_get(in, sizeof *totals);
    if (fl_wire_get_number(in) != FL_OK)
        return fl_wire_get_error(in, error);
    FL_TRY(fl_wire_check(in, error));
    fl_totals_add(&job->totals, totals);
    job->has_overflowed |= fl_wire_get_number(in) != 0;
    read_warning(in, job);
    FL_TRY(read_replacements(in, job, error));
    if (self->maker->terms.has_collate_fn)
        return fl_wire_get_result(in, &job->batch, error);
    for (int i = 0; i < fl_schema_count(&plan->outputs); i++) {
        const fl_dataset *unscaled = self->maker->actors_plan->deferred_scalings[i].node;
        fl_column *output = &job->variables[i];
        if (unscaled && !plan->deferred_scalings[i].node)
            FL_TRY(read_and_scale(in, job, unscaled->step, output, error));
        else
            FL_TRY(fl_wire_get_column(in, job->row_count, job->settings->budget, output, error));
    }
    return FL_OK;
}

/* ---- The job's rounds */

/* Frees the values that were read here, which the request now has. */
static void clear_rows(fl_job *job) {
    for (fl_column *column = job->variables; column < job->variables + job->variable_count;
         column++)
        for (int64_t slot = 0; column->storage && !column->dense && slot < job->row_count; slot++)
            fl_column_clear(column, slot);
}

static fl_status send_request(request *self, fl_error *error) {
    fl_job *job = self->job;
    fl_wire wire = {0};
    write_request(&wire, self);
    fl_buffer *message;
    FL_TRY(fl_message_create(job->settings->budget, wire.size, &message, error));
    wire = (fl_wire){.data = memset(message->data, 0, message->size)};
    write_request(&wire, self);
    clear_rows(job);
    self->exchange = (fl_exchange){.number = job->number,
                                   .request = {message->data, message->size},
                                   .cancelled = &job->halted,
                                   .read_reply = read_reply};
    fl_workers *actors = job->settings->plan->workers;
    fl_status status = actors->class->exchange(actors, &self->exchange, error);
    fl_buffer_release(message);
    return status;
}

static fl_status delegate(const delegating_maker *maker, fl_job *job, fl_error *error) {
    request self = {.maker = maker, .job = job};
    if (fl_epoch_list(job->epoch))
        return send_request(&self, error);
    fl_position start;
    fl_epoch_position(job->epoch, 0, &start);
    FL_TRY(fl_state_write(fl_epoch_order(job->epoch), job->settings->plan->dataset->identity,
                          &start, &self.state, error));
    fl_status status = send_request(&self, error);
    free(self.state);
    return status;
}

static fl_status plan_reads(fl_job *job, fl_error *error) {
    FL_TRY(fl_job_place_rows(job, error));
    int64_t count = 0;
    for (int64_t slot = 0; slot < job->row_count; slot++) {
        fl_row *row = &job->rows[slot];
        bool is_in_block = fl_job_route(job, slot)->largest_block > 0;
        if (is_in_block && row->next_operation == FL_AT_SOURCE)
            job->slots[count++] = slot;
        else
            row->next_operation = FL_AT_SOURCE; /* Only the rows that are read here move on. */
    }
    return count > 0 ? fl_job_cut_runs(job, count, false, error) : FL_OK;
}

/* Reports a failure that is no row's fault. */
static fl_status check_reads(const fl_job *job, fl_error *error) {
    for (const fl_row *row = job->rows; row < job->rows + job->row_count; row++)
        if (row->failure && row->failure->row < 0)
            return fl_error_copy(error, row->failure);
    return fl_job_check_wanted(job, error);
}

static fl_status plan_round(fl_batch_maker *maker, fl_job *job, bool is_first, fl_error *error) {
    FL_TRY(is_first ? plan_reads(job, error) : check_reads(job, error));
    return job->run_count > 0 ? FL_OK : delegate((delegating_maker *)maker, job, error);
}

static void destroy(fl_batch_maker *maker) {
    fl_plan_release(((delegating_maker *)maker)->actors_plan);
    free(maker);
}

static void add_collate_fn(fl_remote_terms *terms, const fl_batch_layout *layout) {
    terms->has_collate_fn = true;
    terms->collate_fn_context = layout->collate_fn->callback.context;
    terms->column_count = fl_batch_field_count(layout);
    terms->collated_count = 0;
    terms->collation_count = (int64_t)FL_VECTOR_COUNT(&layout->collators, fl_collator *);
    terms->defer_scaling = false;
}

fl_status fl_loader_delegate(fl_loader *loader, const fl_plan_options *wanted, fl_error *error) {
    if (loader->extras.maker)
        return FL_REFUSE(error, "actors cannot do this work");
    delegating_maker *self = calloc(1, sizeof *self);
    if (!self)
        return FL_OUT_OF_MEMORY(error);
    self->base = (fl_batch_maker){
        .plan_round = plan_round, .follows_routes = true, .delegates = true, .destroy = destroy};
    const fl_loader_options *options = &loader->options;
    const fl_loader_extras *extras = &loader->extras;
    fl_dataset *dataset = loader->settings.job.plan->dataset;
    self->terms = (fl_remote_terms){
        .fingerprint = dataset->fingerprint,
        .seed = options->seed,
        .batch_size = options->batch_size,
        .memory_limit = options->memory_limit,
        .first_row = extras->first_row,
        .rows = extras->rows,
        .column_count = (int64_t)wanted->columns.count,
        .collated_count = (int64_t)wanted->collated.count,
        .shuffle = options->shuffle,
        .drop_last = options->drop_last,
        .pad_last = options->pad_last,
        .replace_bad_rows = options->replace_bad_rows,
        /* Scaling can be left to this process only if the loader refuses nulls. Otherwise a null
         * would escape the check on the scaling step's input. */
        .defer_scaling = options->defer_scaling || !extras->keeps_nulls,
        .visits_ids = extras->visits_ids,
        .keeps_nulls = extras->keeps_nulls,
    };
    if (loader->settings.job.layout->collate_fn)
        add_collate_fn(&self->terms, loader->settings.job.layout);
    fl_plan_options for_actors = *wanted;
    for_actors.scales_on_device = self->terms.defer_scaling;
    for_actors.workers = NULL;
    loader->settings.job.maker = &self->base;
    loader->settings.skips_loader_states = true;
    return fl_plan_create(dataset, &for_actors, &self->actors_plan, error);
}

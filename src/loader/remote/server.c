/* Answers requests for batches, inside an actor. */
#include <stdlib.h>

#include "base/machine.h"
#include "engine/collation/collate_fn.h"
#include "engine/rounds.h"
#include "engine/run.h"
#include "loader/remote/remote.h"
#include "loader/remote/sent_batch.h"

struct fl_batch_server {
    fl_batch_maker maker;
    fl_dataset *dataset;
    int64_t threads;
    fl_workers *processes;

    /* The loader is kept for as long as the requests have the same terms. */
    fl_loader *loader;
    fl_vector terms, state;
    fl_reader sent_rows; /* The rows that came with the current request. */
};

/* ---- Making the batch */

/* Returns true if an output that a collator must scale has no values in this slot. */
static bool lacks_levels(const fl_job *job, int64_t slot) {
    const fl_plan *plan = job->settings->plan;
    for (int i = 0; i < fl_schema_count(&plan->outputs); i++)
        if (fl_plan_collator_scaling(plan, i) && !fl_row_has_values(&job->variables[i], slot))
            return true;
    return false;
}

/* Puts a row's values where its source would have put them. */
static fl_status take_row(fl_reader *in, fl_job *job, int64_t slot, fl_error *error) {
    const fl_route *route = fl_job_route(job, slot);
    bool has_null = false;
    for (int i = route->columns.first; i < route->columns.first + route->columns.count; i++) {
        if (!job->bound[i])
            continue;
        FL_TRY(fl_wire_get_row(in, job->bound[i], slot, error));
        has_null |= fl_column_lacks_number(job->bound[i], slot);
    }
    /* Outputs are checked in a row's last step, which this row would otherwise skip. */
    bool may_be_refused = (has_null && !job->settings->keeps_nulls) || lacks_levels(job, slot);
    bool needs_check = may_be_refused && fl_route_length(route) == 0;
    if (job->rows[slot].next_operation == FL_AT_SOURCE && !needs_check)
        job->rows[slot].next_operation = 0;
    return FL_OK;
}

static fl_status plan_round(fl_batch_maker *maker, fl_job *job, bool is_first, fl_error *error) {
    if (!is_first)
        return fl_route_maker.plan_round(&fl_route_maker, job, false, error);
    FL_TRY(fl_job_place_rows(job, error));
    for (fl_reader in = FL_CONTAINER(maker, fl_batch_server, maker)->sent_rows; in.at < in.end;) {
        int64_t slot = fl_wire_get_number(&in);
        in.failed |= slot < 0 || slot >= job->row_count;
        FL_TRY(fl_wire_check(&in, error));
        FL_TRY(take_row(&in, job, slot, error));
    }
    return fl_job_choose_runs(job, error);
}

/* The part of the terms that follows the struct. Its strings lie in the request. */
typedef struct term_lists {
    fl_vector names; /* Of const char *: the columns, and then those that the trainer collates. */
    fl_vector collations; /* Of fl_collation. */
    const char *collate_fn_name;
} term_lists;

static fl_status read_lists(fl_reader *in, const fl_remote_terms *terms, term_lists *lists,
                            fl_error *error) {
    for (int64_t i = 0; i < terms->column_count + terms->collated_count && !in->failed; i++) {
        const char *name = fl_wire_get_text(in);
        fl_vector_add(&lists->names, (const void *)&name, sizeof name);
    }
    if (terms->has_collate_fn)
        lists->collate_fn_name = fl_wire_get_text(in);
    for (int64_t i = 0; i < terms->collation_count && !in->failed; i++) {
        fl_collation collation;
        collation.column = fl_wire_get_text(in);
        collation.collator = fl_wire_get_text(in);
        collation.arguments = fl_wire_get_text(in);
        fl_vector_add(&lists->collations, &collation, sizeof collation);
    }
    FL_TRY(fl_vector_check(&lists->names, error));
    FL_TRY(fl_vector_check(&lists->collations, error));
    return fl_wire_check(in, error);
}

/* Only an actor's worker processes have the user's functions. */
static fl_status refuse_call(void *context, const fl_call *call, fl_error *error) {
    return FL_REFUSE(error, "the actor has no worker processes to run it");
}

static fl_status create_loader(fl_batch_server *server, const fl_remote_terms *terms,
                               const term_lists *lists, fl_error *error) {
    fl_names outputs = {(const char *const *)lists->names.data, (size_t)terms->column_count};
    fl_callback collate_fn = FL_CALLBACK_OPTIONS;
    collate_fn.name = lists->collate_fn_name;
    collate_fn.context = terms->collate_fn_context;
    collate_fn.run = refuse_call;
    collate_fn.per_batch = true;
    fl_loader_options options = FL_LOADER_OPTIONS;
    options.batch_size = terms->batch_size;
    /* An empty list would mean every column. */
    options.columns =
        outputs.count > 0 ? outputs : (fl_names){.items = (const char *[]){"valid"}, .count = 1};
    options.collate = lists->collations.data;
    options.collate_count = (size_t)terms->collation_count;
    options.shuffle = terms->shuffle;
    options.seed = terms->seed;
    options.drop_last = terms->drop_last;
    options.pad_last = terms->pad_last;
    options.replace_bad_rows = terms->replace_bad_rows;
    options.defer_scaling = terms->defer_scaling;
    options.rank = terms->rank;
    options.world_size = terms->world_size;
    options.threads = server->threads;
    options.prefetch = 1;
    options.memory_limit =
        terms->memory_limit == FL_AUTO ? fl_machine_memory() / 4 : terms->memory_limit;
    fl_loader_extras extras = {.first_row = terms->first_row,
                               .rows = terms->rows,
                               .allocator = &fl_system_allocator,
                               .maker = &server->maker,
                               .front.workers = server->processes,
                               .front.collate_fn = terms->has_collate_fn ? &collate_fn : NULL,
                               .visits_ids = terms->visits_ids,
                               .keeps_nulls = terms->keeps_nulls,
                               .stops_at_epoch_end = true,
                               .is_part_of_call = true};
    if (outputs.items)
        extras.collated = (fl_names){outputs.items + outputs.count, (size_t)terms->collated_count};
    FL_TRY(fl_loader_create_with(server->dataset, &options, &extras, &server->loader, error));
    if (terms->fingerprint != server->loader->settings.job.plan->dataset->fingerprint)
        return FL_REFUSE(error, "an actor has loaded a dataset that differs from the trainer's");
    return fl_engine_create(&server->loader->settings, &server->loader->engine, error);
}

static bool equals(const fl_vector *kept, const void *bytes, size_t size) {
    return kept->data && kept->size == size && memcmp(kept->data, bytes, size) == 0;
}

static fl_status follow_terms(fl_batch_server *server, const uint8_t *bytes, size_t size,
                              fl_error *error) {
    if (equals(&server->terms, bytes, size))
        return FL_OK;
    fl_loader_release(server->loader);
    server->loader = NULL;
    fl_vector_free(&server->terms);
    fl_vector_free(&server->state);

    fl_reader in = {.at = bytes, .end = bytes + size};
    const fl_remote_terms *terms = fl_wire_get(&in, sizeof *terms);
    FL_TRY(fl_wire_check(&in, error));
    term_lists lists = {0};
    fl_status status = read_lists(&in, terms, &lists, error);
    if (status == FL_OK)
        status = create_loader(server, terms, &lists, error);
    fl_vector_free(&lists.names);
    fl_vector_free(&lists.collations);
    if (status == FL_OK)
        fl_vector_add(&server->terms, bytes, size);
    return status;
}

static fl_status follow_state(fl_batch_server *server, const char *state, fl_error *error) {
    if (equals(&server->state, state, strlen(state)))
        return FL_OK;
    fl_vector_free(&server->state);
    FL_TRY(fl_loader_restore(server->loader, state, error));
    fl_vector_add(&server->state, state, strlen(state));
    return FL_OK;
}

static fl_status seek_position(fl_batch_server *server, fl_reader *in, fl_error *error) {
    const char *state = fl_wire_get_text(in);
    int64_t step = fl_wire_get_number(in);
    FL_TRY(fl_wire_check(in, error));
    FL_TRY(follow_state(server, state, error));
    in->failed |= step < 0 || step >= fl_epoch_steps(server->loader->epoch);
    FL_TRY(fl_wire_check(in, error));
    server->sent_rows = *in;
    fl_engine_seek_one(server->loader->engine, server->loader->epoch, step);
    return FL_OK;
}

static fl_status seek_sent_batch(fl_batch_server *server, fl_reader *in, fl_error *error) {
    fl_epoch *epoch;
    FL_TRY(fl_sent_batch_read(in, &server->loader->order, server->dataset->ids, &epoch, error));
    server->sent_rows = *in;
    fl_engine_seek_one(server->loader->engine, epoch, 0);
    fl_epoch_release(epoch);
    return FL_OK;
}

/* Gives a finished job, which may have failed. */
static fl_status make_batch(fl_batch_server *server, fl_reader *in, fl_job **out, fl_error *error) {
    const char *version = fl_wire_get_text(in);
    if (strcmp(version, FL_VERSION) != 0)
        return FL_REFUSE(error,
                         "an actor has Feedline %s and the trainer has %s; install one "
                         "version on every node",
                         FL_VERSION, version);
    size_t size;
    const uint8_t *terms = fl_wire_get_sized(in, &size);
    FL_TRY(fl_wire_check(in, error));
    FL_TRY(follow_terms(server, terms, size, error));
    bool is_sent = ((const fl_remote_terms *)terms)->sends_batches;
    FL_TRY(is_sent ? seek_sent_batch(server, in, error) : seek_position(server, in, error));

    fl_engine *engine = server->loader->engine;
    fl_status status;
    while ((status = fl_engine_take(engine, out, error)) == FL_PENDING)
        fl_engine_wait(engine, fl_now() + FL_SECOND);
    return status;
}

/* ---- Writing the reply */

typedef struct reply_parts {
    const fl_job *job; /* NULL if the batch failed. */
    /* Of fl_outgoing_error: why the batch failed, or else why each replaced row did. */
    fl_vector errors;
} reply_parts;

static void write_reply(fl_wire *wire, const reply_parts *parts) {
    const fl_job *job = parts->job;
    const fl_outgoing_error *errors = parts->errors.data;
    fl_wire_put(wire, job ? &job->totals : &(fl_totals){0}, sizeof(fl_totals));
    fl_wire_put_number(wire, job ? FL_OK : errors->error->status);
    if (!job) {
        fl_wire_put_error(wire, errors);
        return;
    }
    fl_wire_put_number(wire, job->has_overflowed);
    fl_wire_put_text(wire, job->warning ? job->warning->message : "");
    fl_wire_put_number(wire, (int64_t)FL_VECTOR_COUNT(&parts->errors, fl_outgoing_error));
    for (int64_t slot = 0; job->has_replacements && slot < job->row_count; slot++) {
        if (!fl_job_replacement(job, slot))
            continue;
        fl_wire_put_number(wire, slot);
        fl_wire_put_error(wire, errors++);
    }
    if (job->settings->layout->collate_fn) {
        fl_wire_put_result(wire, job->batch);
        return;
    }
    /* The actor's loader is asked for `valid` only if there are no outputs. */
    for (int i = 0; i < fl_batch_column_count(job->batch); i++)
        fl_wire_put_column(wire, fl_batch_column(job->batch, i));
}

static void list_error(reply_parts *parts, const fl_error *error) {
    fl_outgoing_error *room = fl_vector_extend(&parts->errors, sizeof *room);
    if (room)
        *room = fl_outgoing_error_of(error);
}

static fl_status pack_reply(const reply_parts *parts, fl_buffer **out, fl_error *error) {
    FL_TRY(fl_vector_check(&parts->errors, error));
    fl_wire wire = {0};
    write_reply(&wire, parts);
    fl_budget *budget = parts->job ? parts->job->settings->budget : NULL;
    FL_TRY(fl_message_create(budget, wire.size, out, error));
    fl_buffer_hand_over(*out);
    write_reply(&(fl_wire){.data = (*out)->data}, parts);
    return FL_OK;
}

fl_status fl_batch_server_answer(fl_batch_server *server, const void *request, size_t size,
                                 fl_array *reply, fl_error *error) {
    fl_reader in = {.at = request, .end = (const uint8_t *)request + size};
    fl_job *job = NULL;
    fl_error failure;
    reply_parts parts = {0};
    if (make_batch(server, &in, &job, &failure) != FL_OK || !job)
        list_error(&parts, &failure);
    else if (job->phase == FL_JOB_FAILED)
        list_error(&parts, job->failure);
    else
        parts.job = job;
    const fl_job *made = parts.job;
    for (int64_t slot = 0; made && made->has_replacements && slot < made->row_count; slot++)
        if (fl_job_replacement(made, slot))
            list_error(&parts, fl_job_replacement(made, slot));

    fl_buffer *message;
    fl_status status = pack_reply(&parts, &message, error);
    for (size_t i = 0; i < FL_VECTOR_COUNT(&parts.errors, fl_outgoing_error); i++)
        free(((fl_outgoing_error *)parts.errors.data)[i].attachment);
    fl_vector_free(&parts.errors);
    if (job)
        fl_job_destroy(job);
    FL_TRY(status);
    *reply = (fl_array){.dtype = FL_UINT8,
                        .ndim = 1,
                        .shape = {(int64_t)message->size},
                        .data = message->data,
                        .size = message->size,
                        .owner = message};
    return FL_OK;
}

/* ---- The server */

fl_status fl_batch_server_create(fl_dataset *dataset, int64_t threads, fl_workers *processes,
                                 fl_batch_server **out, fl_error *error) {
    fl_batch_server *server = malloc(sizeof *server);
    if (!server)
        return FL_OUT_OF_MEMORY(error);
    *server = (fl_batch_server){.maker = {.plan_round = plan_round, .follows_routes = true},
                                .dataset = fl_dataset_retain(dataset),
                                .threads = threads,
                                .processes = fl_workers_retain(processes)};
    *out = server;
    return FL_OK;
}

void fl_batch_server_release(fl_batch_server *server) {
    if (!server)
        return;
    fl_loader_release(server->loader);
    fl_workers_release(server->processes);
    fl_dataset_release(server->dataset);
    fl_vector_free(&server->terms);
    fl_vector_free(&server->state);
    free(server);
}

/* Materialising a shuffled table. Its rows are transformed once, in order, and kept in a row store.
 * Every epoch then only gathers them. The batches are the same either way, so wherever this cannot
 * be done the loader silently goes on without it. */
#include <stdlib.h>

#include "base/numbers.h"
#include "base/threads/cancel_scope.h"
#include "loader/read_estimate.h"
#include "loader/scan.h"
#include "plan/row_cost.h"
#include "table/row_store.h"

/* ---- Two makers of batches: one fills the row store, and the other gathers from it. */

typedef struct store_maker {
    fl_batch_maker base;
    fl_row_store *rows;
} store_maker;

static void destroy_maker(fl_batch_maker *maker) {
    fl_row_store_release(((store_maker *)maker)->rows);
    free(maker);
}

/* `base` has the new maker's `plan_round` and its facts. Returns NULL if memory ran out. */
static fl_batch_maker *create_maker(fl_batch_maker base, fl_row_store *rows) {
    store_maker *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    *self = (store_maker){.base = base, .rows = fl_row_store_retain(rows)};
    self->base.destroy = destroy_maker;
    return &self->base;
}

/* Makes the rows along their routes, and then stores them. A thread does that while the rows are
 * still in its cache. The ids in a batch must be consecutive. */
static fl_status fill(fl_batch_maker *maker, fl_job *job, bool is_first, fl_error *error) {
    FL_TRY(fl_route_maker.plan_round(&fl_route_maker, job, is_first, error));
    if (job->run_count > 0)
        return FL_OK;
    return fl_row_store_write(((store_maker *)maker)->rows, job->rows[0].id, job->variables, error);
}

static fl_status create_outputs(fl_job *job, fl_error *error) {
    const fl_job_settings *settings = job->settings;
    const fl_schema *outputs = &settings->plan->outputs;
    int count = fl_schema_count(outputs);
    FL_TRY(fl_buffer_create(settings->budget, count * (int64_t)sizeof(fl_column), &job->storage,
                            error));
    job->variables = memset(job->storage->data, 0, job->storage->size);
    job->variable_count = count;
    for (int i = 0; i < count; i++)
        FL_TRY(fl_column_init_output(&job->variables[i], fl_schema_type(outputs, i), job->row_count,
                                     true, settings->budget, settings->output_allocator, error));
    return FL_OK;
}

/* Fills the outputs at once, so the job needs no rounds. */
static fl_status gather(fl_batch_maker *maker, fl_job *job, bool is_first, fl_error *error) {
    int64_t start = fl_now(), rows = job->row_count;
    FL_TRY(create_outputs(job, error));
    fl_buffer *scratch;
    FL_TRY(fl_buffer_create(job->settings->budget,
                            rows * (int64_t)(sizeof(fl_pick) + sizeof(int64_t)), &scratch, error));
    fl_pick *picks = (fl_pick *)scratch->data;
    int64_t *ids = (int64_t *)(picks + rows);
    fl_epoch_pick(job->epoch, job->step, picks);
    for (int64_t slot = 0; slot < rows; slot++)
        ids[slot] = picks[slot].id;
    fl_status status =
        fl_row_store_gather(((store_maker *)maker)->rows, ids, job->variables, error);
    fl_buffer_release(scratch);
    job->totals.times[FL_STAGE_DECODE] += fl_now() - start;
    return status;
}

/* ---- Deciding whether to materialise */

/* Returns true if the route's rows are small, and are the same in every epoch. */
static bool can_materialise_route(const fl_route *route, bool takes_blocks) {
    if (!route->source->class->is_table || route->is_heavy ||
        (route->source->block_starts.size > 0 && !takes_blocks))
        return false;
    for (int i = 0; i < fl_route_length(route); i++) {
        const fl_operation *operation = fl_route_operation(route, i);
        if (route->keeps_rows || operation->executor != FL_ENGINE_THREADS ||
            operation->traits->is_random)
            return false;
    }
    return true;
}

/* The row store is filled in the order of the ids. If that order jumps between blocks, they must
 * all fit in memory, or each would be read again for nearly every batch. */
static bool can_read_in_order(const fl_plan *plan, const fl_order *order, int64_t memory) {
    if (!fl_shuffle_tree_count_blocks(order->tree, order->window, 1).is_scattered ||
        order->shuffle == FL_SHUFFLE_GLOBAL)
        return true;
    return fl_loader_estimate_reads(plan, order).stored <= (double)memory;
}

static bool can_materialise(const fl_plan *plan, const fl_order *order, int64_t memory) {
    /* Beyond this, copying a row costs far more than finding its columns. */
    enum { LARGEST_ROW = 4096 };
    bool can = order->shuffle != FL_SHUFFLE_NONE;
    int64_t row_bytes = 0;
    for (int i = 0; can && i < fl_schema_count(&plan->outputs); i++) {
        can = fl_plan_variable(plan, i)->dense && !plan->deferred_scalings[i].node;
        row_bytes = fl_min(row_bytes + fl_column_row_cost(&fl_plan_variable(plan, i)->type, true),
                           FL_HUGE_SIZE);
    }
    /* A window shuffle exists so that a rank reads only its own blocks, and never holds all. */
    bool takes_blocks =
        order->shuffle == FL_SHUFFLE_GLOBAL ||
        (order->world_size == 1 && fl_size_product(row_bytes, plan->dataset->ids) <= memory);
    for (int64_t leaf = 0; can && leaf < plan->dataset->leaves; leaf++)
        can = can_materialise_route(fl_plan_route(plan, leaf), takes_blocks);
    return can && row_bytes > 0 && row_bytes <= LARGEST_ROW &&
           can_read_in_order(plan, order, memory / 2);
}

/* Returns whether every row was stored. */
static bool fill_store(const fl_loader *loader, fl_row_store *rows) {
    const fl_plan *plan = loader->settings.job.plan;
    const fl_pacing *pacing = &loader->settings.pacing;
    fl_loader_extras extras = fl_one_pass(0, plan->dataset->ids);
    extras.visits_ids = true;
    extras.keeps_nulls = false;
    extras.maker = create_maker((fl_batch_maker){.plan_round = fill, .follows_routes = true}, rows);
    fl_scan scan = {
        .dataset = plan->dataset,
        .columns = fl_strings_view(&plan->outputs.names),
        .doing = "Packing",
        .extras = &extras,
        .threads = pacing->threads,
        .memory_limit = pacing->memory - fl_row_store_memory(rows),
    };
    bool is_filled = extras.maker && fl_scan_run(&scan, NULL) == FL_OK;
    fl_batch_maker_release(extras.maker);
    return is_filled;
}

fl_status fl_loader_materialise(fl_loader *loader, fl_error *error) {
    fl_job_settings *job = &loader->settings.job;
    int64_t limit = loader->settings.pacing.memory;
    /* The store leaves room for a batch, which the limit is known to hold. */
    int64_t row_cost = fl_plan_row_costs(job->plan).likely + fl_route_maker_row_cost(job->plan);
    int64_t memory =
        fl_min(limit / 2, limit - fl_order_most_rows(&loader->order) * row_cost - FL_MIB / 2);
    fl_row_store *rows;
    bool has_own_maker = loader->extras.maker || job->maker->delegates;
    if (has_own_maker || !can_materialise(job->plan, &loader->order, memory) ||
        fl_row_store_create(&job->plan->outputs, job->plan->dataset->ids, memory, &rows, NULL) !=
            FL_OK)
        return FL_OK;
    fl_batch_maker gathers = {.plan_round = gather, .memory = fl_row_store_memory(rows)};
    fl_batch_maker *maker = fill_store(loader, rows) ? create_maker(gathers, rows) : NULL;
    fl_row_store_release(rows);
    if (maker) {
        fl_batch_maker_release(job->maker);
        job->maker = maker;
    }
    return fl_check_wanted(error);
}

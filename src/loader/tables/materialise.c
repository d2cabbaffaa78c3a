/* Materialising a shuffled table. Its rows are transformed once, in order, and kept in a row store.
 * Every epoch then only gathers them. */
#include <stdlib.h>

#include "base/numbers.h"
#include "loader/read_estimate.h"
#include "loader/scan.h"
#include "loader/tables/internal.h"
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

static fl_status copy_rows(fl_batch_maker *maker, fl_job *job, int64_t *ids, fl_error *error) {
    return fl_row_store_gather(((const store_maker *)maker)->rows, ids, job->variables, error);
}

static fl_status gather(fl_batch_maker *maker, fl_job *job, bool is_first, fl_error *error) {
    return fl_job_gather(job, maker, copy_rows, error);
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

static bool can_materialise(const fl_plan *plan, const fl_order *order,
                            fl_store_allowance allowed) {
    /* A window shuffle exists so that a rank reads only its own blocks, and never holds all. */
    bool takes_blocks = order->shuffle == FL_SHUFFLE_GLOBAL ||
                        (order->world_size == 1 &&
                         fl_size_product(allowed.row_bytes, plan->dataset->ids) <= allowed.memory);
    for (int64_t leaf = 0; leaf < plan->dataset->leaves; leaf++)
        if (!can_materialise_route(fl_plan_route(plan, leaf), takes_blocks))
            return false;
    return allowed.row_bytes > 0 && can_read_in_order(plan, order, allowed.memory / 2);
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

fl_batch_maker *fl_maker_from_row_store(const fl_loader *loader) {
    const fl_plan *plan = loader->settings.job.plan;
    fl_store_allowance allowed = fl_loader_store_allowance(loader);
    fl_row_store *rows;
    if (!can_materialise(plan, &loader->order, allowed) ||
        fl_row_store_create(&plan->outputs, plan->dataset->ids, allowed.memory, &rows, NULL) !=
            FL_OK)
        return NULL;
    fl_batch_maker gathers = {.plan_round = gather, .memory = fl_row_store_memory(rows)};
    fl_batch_maker *maker = fill_store(loader, rows) ? create_maker(gathers, rows) : NULL;
    fl_row_store_release(rows);
    return maker;
}

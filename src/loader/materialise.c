/* A shuffled table is transformed once, in order, and kept as materialised rows. Every epoch then
 * only gathers. That changes no batch, so wherever it cannot be done the loader goes on without. */
#include "base/numbers.h"
#include "base/threads/cancel_scope.h"
#include "loader/loader.h"
#include "loader/scan.h"

/* Whether its rows are small, and the same in every epoch. */
static bool can_materialise_route(const fl_route *route, bool takes_blocks) {
    if (!route->source->class->is_table || route->is_heavy ||
        (route->source->block_starts.size > 0 && !takes_blocks))
        return false;
    for (int i = 0; i < fl_route_length(route); i++) {
        const fl_operation *operation = fl_route_operation(route, i);
        if (route->has_cache || operation->callback != FL_NONE ||
            fl_operation_step(operation)->is_random)
            return false;
    }
    return true;
}

static bool can_materialise(const fl_plan *plan, const fl_order *order, int64_t memory) {
    /* Beyond this, copying a row costs far more than finding its columns. */
    enum { LARGEST_ROW = 4096 };
    bool can = order->shuffle != FL_SHUFFLE_NONE;
    int64_t row_bytes = 0;
    for (int i = 0; can && i < fl_schema_count(&plan->outputs); i++) {
        can = fl_plan_variable(plan, i)->dense && !plan->device_scalings[i].step;
        row_bytes = fl_min(row_bytes + fl_column_row_cost(&fl_plan_variable(plan, i)->type, true),
                           FL_HUGE_SIZE);
    }
    /* A window is there so that a rank need read only its own blocks, and never hold them all. */
    bool takes_blocks =
        order->shuffle == FL_SHUFFLE_GLOBAL ||
        (order->world_size == 1 && fl_size_product(row_bytes, plan->dataset->ids) <= memory);
    for (int64_t leaf = 0; can && leaf < plan->dataset->leaves; leaf++)
        can = can_materialise_route(fl_plan_route(plan, leaf), takes_blocks);
    return can && row_bytes > 0 && row_bytes <= LARGEST_ROW;
}

fl_status fl_loader_materialise(fl_loader *loader, fl_error *error) {
    fl_plan *plan = loader->settings.job.plan;
    const fl_pacing *pacing = &loader->settings.pacing;
    fl_row_store *row_store;
    if (!can_materialise(plan, &loader->order, pacing->memory / 2) ||
        fl_row_store_create(&plan->outputs, plan->dataset->ids, pacing->memory / 2, &row_store,
                            NULL) != FL_OK)
        return FL_OK;
    fl_scan scan = {plan->dataset,
                    fl_strings_view(&plan->outputs.names),
                    "Packing",
                    .filled = row_store,
                    .threads = pacing->threads,
                    .memory_limit = pacing->memory - fl_row_store_memory(row_store)};
    if (fl_scan_run(&scan, NULL) == FL_OK)
        loader->settings.job.row_store = row_store;
    else
        fl_row_store_release(row_store);
    return fl_check_wanted(error);
}

/* Chooses between the two ways of gathering a table's rows, and has what they share. */
#include "base/clock.h"
#include "base/threads/cancel_scope.h"
#include "loader/tables/internal.h"
#include "plan/row_cost.h"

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

fl_status fl_job_gather(fl_job *job, fl_batch_maker *maker, fl_gatherer *gatherer,
                        fl_error *error) {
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
    fl_status status = gatherer(maker, job, ids, error);
    fl_buffer_release(scratch);
    job->totals.times[FL_STAGE_DECODE] += fl_now() - start;
    return status;
}

fl_store_allowance fl_loader_store_allowance(const fl_loader *loader) {
    /* Beyond this, copying a row costs far more than finding its columns. */
    enum { LARGEST_ROW = 4096 };
    const fl_plan *plan = loader->settings.job.plan;
    int64_t limit = loader->settings.pacing.memory, row_bytes = 0;
    for (int i = 0; i < fl_schema_count(&plan->outputs); i++)
        row_bytes = fl_min(row_bytes + fl_column_row_cost(&fl_plan_variable(plan, i)->type, true),
                           FL_HUGE_SIZE);
    /* The store leaves room for a batch, which the limit is known to hold. */
    int64_t row_cost = fl_plan_row_costs(plan).likely + fl_route_maker_row_cost(plan);
    int64_t batch_bytes = fl_order_most_rows(&loader->order) * row_cost;
    return (fl_store_allowance){.memory = fl_min(limit / 2, limit - batch_bytes - FL_MIB / 2),
                                .row_bytes = row_bytes <= LARGEST_ROW ? row_bytes : 0};
}

static bool has_plain_outputs(const fl_plan *plan) {
    for (int i = 0; i < fl_schema_count(&plan->outputs); i++)
        if (!fl_plan_variable(plan, i)->dense || plan->deferred_scalings[i].node)
            return false;
    return fl_schema_count(&plan->outputs) > 0;
}

fl_status fl_loader_choose_table_maker(fl_loader *loader, fl_error *error) {
    fl_job_settings *job = &loader->settings.job;
    bool has_own_maker = loader->extras.maker || job->maker->delegates;
    if (has_own_maker || loader->order.shuffle == FL_SHUFFLE_NONE || !has_plain_outputs(job->plan))
        return FL_OK;
    fl_batch_maker *maker = fl_maker_from_cells(loader);
    maker = maker ? maker : fl_maker_from_row_store(loader);
    if (maker) {
        fl_batch_maker_release(job->maker);
        job->maker = maker;
    }
    return fl_check_wanted(error);
}

#include "engine/collate.h"

#include "base/numbers.h"

static const fl_type valid_type = {.dtype = FL_BOOL};

static fl_status move_rows(fl_job *job, int output, fl_column *out, fl_error *error) {
    *out = job->variables[output];
    job->variables[output] = (fl_column){0};
    return FL_OK;
}

/* Rows whose shape changes only from batch to batch become one array. */
static fl_status stack_rows(fl_job *job, int output, fl_column *out, fl_error *error) {
    FL_TRY(fl_column_stack(&job->variables[output], error));
    return move_rows(job, output, out, error);
}

/* A slot is valid unless it holds padding or a substitute for a bad row. */
static fl_status mark_valid_rows(fl_job *job, int output, fl_column *out, fl_error *error) {
    FL_TRY(fl_column_init_output(out, &valid_type, job->row_count, true, job->settings->budget,
                                 job->settings->output_allocator, error));
    int64_t real_rows = fl_epoch_real_rows(job->epoch, job->step);
    for (int64_t slot = 0; slot < job->row_count; slot++)
        out->storage->data[slot] = slot < real_rows && !fl_job_replacement(job, slot);
    return FL_OK;
}

int fl_batch_field_count(const fl_plan *plan) {
    return fl_schema_count(&plan->outputs) + (plan->valid_at != FL_NONE);
}

fl_batch_field fl_batch_field_at(const fl_plan *plan, int column) {
    if (column == plan->valid_at)
        return (fl_batch_field){
            .name = "valid", .type = valid_type, .output = FL_NONE, .collate = mark_valid_rows};
    int output = column - (plan->valid_at != FL_NONE && column > plan->valid_at);
    const fl_type *type = fl_schema_type(&plan->outputs, output);
    return (fl_batch_field){
        .name = fl_schema_name(&plan->outputs, output),
        .type = *type,
        .output = output,
        .collate = type->even_within_batch ? stack_rows : move_rows,
    };
}

int64_t fl_batch_field_bytes(const fl_batch_field *field, int64_t rows) {
    const fl_type *type = &field->type;
    return fl_type_is_fixed(type) ? fl_size_product(rows, fl_column_row_cost(type, true)) : 0;
}

static fl_status fill_batch(fl_job *job, fl_batch *batch, fl_error *error) {
    const fl_plan *plan = job->settings->plan;
    batch->kind = FL_BATCH_FINISHED;
    for (int i = 0; i < fl_batch_field_count(plan); i++) {
        fl_batch_field field = fl_batch_field_at(plan, i);
        fl_column column;
        FL_TRY(field.collate(job, field.output, &column, error));
        FL_TRY(fl_batch_adopt(batch, field.name, &column, error));
    }
    return FL_OK;
}

fl_status fl_collate(fl_job *job, fl_batch **out, fl_error *error) {
    fl_batch *batch;
    FL_TRY(fl_batch_create(job->row_count, &batch, error));
    fl_status status = fill_batch(job, batch, error);
    if (status == FL_OK)
        *out = batch;
    else
        fl_batch_release(batch);
    return status;
}

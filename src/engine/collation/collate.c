#include "engine/collation/collate.h"

#include "base/clock.h"
#include "engine/run.h"

/* Rows whose shape changes only from batch to batch become one array. */
static fl_status move_rows(fl_job *job, int output, fl_column *out, fl_error *error) {
    fl_column *rows = &job->variables[output];
    if (rows->type.even_within_batch ||
        (rows->type.has_filler && !job->settings->layout->keeps_shapes))
        FL_TRY(fl_column_stack(rows, job->settings->output_allocator, error));
    *out = *rows;
    *rows = (fl_column){0};
    return FL_OK;
}

/* A slot is valid unless it holds padding or a substitute for a bad row. */
static fl_status mark_valid_rows(fl_job *job, const fl_type *type, fl_column *out,
                                 fl_error *error) {
    FL_TRY(fl_column_init_output(out, type, job->row_count, true, job->settings->budget,
                                 job->settings->output_allocator, error));
    int64_t real_rows = fl_epoch_real_rows(job->epoch, job->step);
    for (int64_t slot = 0; slot < job->row_count; slot++)
        out->storage->data[slot] = slot < real_rows && !fl_job_replacement(job, slot);
    return FL_OK;
}

static void name_rows(const fl_job *job, const int64_t slots[2], fl_error *error) {
    if (slots[1] >= 0)
        fl_error_prefix(error, "%s and %s", fl_job_place(job, slots[0]).text,
                        fl_job_place(job, slots[1]).text);
    else if (slots[0] >= 0)
        fl_error_prefix(error, "%s", fl_job_place(job, slots[0]).text);
}

static fl_status run_collator(fl_job *job, const fl_batch_field *field, fl_column *out,
                              fl_error *error) {
    const fl_collator *collator = field->collator;
    fl_collator_work work = {.rows = &job->variables[field->output],
                             .output_allocator = job->settings->output_allocator,
                             .blamed_slots = {-1, -1}};
    int64_t start = fl_now();
    fl_status status = collator->class->make[field->result](collator, &work, out, error);
    job->totals.times[FL_STAGE_TRANSFORM] += fl_now() - start;
    if (status != FL_OK && job->tracked_rows > 0)
        name_rows(job, work.blamed_slots, error);
    if (status != FL_OK)
        fl_error_prefix(error, "%s on column \"%s\"", collator->class->name, collator->column);
    return status;
}

static fl_status make_column(fl_job *job, const fl_batch_field *field, fl_column *out,
                             fl_error *error) {
    if (field->output == FL_NONE)
        return mark_valid_rows(job, &field->type, out, error);
    return field->collator ? run_collator(job, field, out, error)
                           : move_rows(job, field->output, out, error);
}

static fl_status fill_batch(fl_job *job, fl_batch *batch, fl_error *error) {
    const fl_batch_layout *layout = job->settings->layout;
    batch->kind = FL_BATCH_FINISHED;
    for (int i = 0; i < fl_batch_field_count(layout); i++) {
        const fl_batch_field *field = fl_batch_field_at(layout, i);
        fl_column column;
        FL_TRY(make_column(job, field, &column, error));
        FL_TRY(fl_batch_adopt(batch, field->name, &column, error));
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

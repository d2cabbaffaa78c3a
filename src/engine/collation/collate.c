#include "engine/collation/collate.h"

#include "base/clock.h"

/* A run that writes less than this costs more to schedule than it saves. */
#define LEAST_BYTES_IN_RUN FL_MIB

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

static fl_collator_work work_of(const fl_job *job, const fl_batch_field *field) {
    return (fl_collator_work){.rows = &job->variables[field->output],
                              .output_allocator = job->settings->output_allocator,
                              .scaling =
                                  fl_plan_collator_scaling(job->settings->plan, field->output),
                              .blamed_slots = {-1, -1}};
}

static const fl_result_maker *maker_of(const fl_batch_field *field) {
    return &field->collator->class->makers[field->result];
}

/* Returns true if the column is large enough to be written by runs. */
static bool is_left_to_runs(const fl_job *job, const fl_batch_field *field,
                            const fl_column *column) {
    return field->collator && maker_of(field)->fill && job->row_count > 1 &&
           column->rows * column->row_bytes >= 2 * LEAST_BYTES_IN_RUN;
}

static fl_status run_collator(fl_job *job, const fl_batch_field *field, fl_column *out,
                              fl_error *error) {
    const fl_collator *collator = field->collator;
    fl_collator_work work = work_of(job, field);
    int64_t start = fl_now();
    fl_status status = maker_of(field)->begin(collator, &work, out, error);
    if (status == FL_OK && maker_of(field)->fill && !is_left_to_runs(job, field, out))
        maker_of(field)->fill(collator, &work, (fl_span){0, job->row_count}, out);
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

/* These runs follow no route and read nothing. Run n of them writes the nth share of the slots. */
static fl_status create_runs(fl_job *job, int64_t count, fl_error *error) {
    FL_TRY(fl_buffer_create(job->settings->budget, count * (int64_t)sizeof(fl_run),
                            &job->run_storage, error));
    job->runs = (fl_run *)job->run_storage->data;
    for (; job->run_count < count; job->run_count++)
        job->runs[job->run_count] =
            (fl_run){.job = job, .executor = FL_ENGINE_THREADS, .affinity_group = FL_NO_AFFINITY};
    job->is_collating = true;
    return FL_OK;
}

fl_status fl_collate(fl_job *job, fl_error *error) {
    const fl_batch_layout *layout = job->settings->layout;
    FL_TRY(fl_batch_create(job->row_count, &job->batch, error));
    job->batch->kind = FL_BATCH_FINISHED;
    int64_t bytes_left = 0;
    for (int i = 0; i < fl_batch_field_count(layout); i++) {
        const fl_batch_field *field = fl_batch_field_at(layout, i);
        fl_column column;
        FL_TRY(make_column(job, field, &column, error));
        bytes_left += is_left_to_runs(job, field, &column) ? column.rows * column.row_bytes : 0;
        FL_TRY(fl_batch_adopt(job->batch, field->name, &column, error));
    }
    int64_t runs = fl_min(bytes_left / LEAST_BYTES_IN_RUN, job->row_count);
    return runs > 0 ? create_runs(job, runs, error) : FL_OK;
}

void fl_collate_run(fl_run *run) {
    const fl_job *job = run->job;
    const fl_batch_layout *layout = job->settings->layout;
    int64_t start = fl_now(), index = run - job->runs;
    int64_t first = index * job->row_count / job->run_count;
    fl_span slots = {first, (index + 1) * job->row_count / job->run_count - first};
    for (int i = 0; i < fl_batch_field_count(layout) && !atomic_load(&job->halted); i++) {
        const fl_batch_field *field = fl_batch_field_at(layout, i);
        const fl_column *column = fl_batch_column(job->batch, i);
        if (!is_left_to_runs(job, field, column))
            continue;
        fl_collator_work work = work_of(job, field);
        maker_of(field)->fill(field->collator, &work, slots, column);
    }
    run->totals.times[FL_STAGE_TRANSFORM] += fl_now() - start;
}

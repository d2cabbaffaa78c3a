#include "engine/collation/collate_fn.h"

#include "base/clock.h"
#include "base/threads/cancel_scope.h"
#include "engine/run.h"

static fl_status invoke(fl_job *job, fl_call *call, fl_error *error) {
    fl_step_work work = {.workers = job->settings->plan->workers};
    int64_t start = fl_now();
    fl_cancel_scope before = fl_cancel_scope_swap((fl_cancel_scope){.stop = &job->halted});
    fl_status status =
        fl_callback_invoke(job->settings->layout->collate_fn, &work, call, &work.done, error);
    fl_cancel_scope_swap(before);
    job->totals.times[FL_STAGE_CALLBACK] += fl_now() - start - work.waiting_time;
    if (status != FL_OK && job->tracked_rows > 0)
        fl_error_prefix(error, "in the batch that begins with %s", fl_job_place(job, 0).text);
    return status;
}

/* The call is given the rows of the order, even where others have replaced them. */
static fl_status call_on_picks(fl_job *job, const fl_batch *input, fl_error *error) {
    int64_t rows = job->row_count;
    fl_buffer *scratch;
    FL_TRY(fl_buffer_create(job->settings->budget,
                            rows * (int64_t)(sizeof(fl_pick) + 2 * sizeof(int64_t)), &scratch,
                            error));
    fl_pick *picks = (fl_pick *)scratch->data;
    int64_t *ids = (int64_t *)(picks + rows);
    uint64_t *keys = (uint64_t *)(ids + rows);
    fl_epoch_pick(job->epoch, job->step, picks);
    for (int64_t slot = 0; slot < rows; slot++) {
        ids[slot] = picks[slot].id;
        keys[slot] = picks[slot].key;
    }
    fl_call call = {.input = input, .output = job->batch, .rows = ids, .keys = keys};
    fl_status status = invoke(job, &call, error);
    fl_buffer_release(scratch);
    return status;
}

fl_status fl_job_call_collate_fn(fl_job *job, fl_error *error) {
    FL_TRY(fl_job_check_wanted(job, error));
    fl_batch *input = job->batch;
    FL_TRY(fl_batch_create(1, &job->batch, error));
    fl_status status = call_on_picks(job, input, error);
    /* The function may have kept the arrays, or returned them. */
    fl_batch_hand_over(input);
    fl_batch_release(input);
    return status;
}

void fl_wire_put_result(fl_wire *wire, const fl_batch *result) {
    fl_wire_put_number(wire, fl_batch_column_count(result));
    fl_array value;
    for (int i = 0; fl_batch_value(result, i, 0, &value); i++) {
        fl_wire_put_text(wire, fl_batch_name(result, i));
        fl_wire_put_value(wire, &value);
    }
}

fl_status fl_wire_get_result(fl_reader *in, fl_batch **out, fl_error *error) {
    FL_TRY(fl_batch_create(1, out, error));
    for (int64_t left = fl_wire_get_number(in); left > 0; left--) {
        const char *name = fl_wire_get_text(in);
        fl_array value = fl_wire_get_value(in);
        FL_TRY(fl_wire_check(in, error));
        FL_TRY(fl_batch_set_value(*out, name, 0, &value, error));
    }
    return fl_wire_check(in, error);
}

#include "steps/general/callback.h"

#include <stdlib.h>

#include "column/batch.h"

extern const fl_step_class fl_callback_class;

enum { MAX_CONCURRENCY = 1024 };

static fl_status check_callback(fl_callback_step *self, const char *name, fl_error *error) {
    fl_callback *callback = &self->callback;
    callback->name = strdup(name ? name : "the callback");
    if (!callback->name)
        return FL_OUT_OF_MEMORY(error);
    if (!callback->run)
        return FL_REFUSE(error, "%s has no function to run", callback->name);
    if (callback->concurrency < 1 || callback->concurrency > MAX_CONCURRENCY)
        return FL_REFUSE(error, "concurrency must be from 1 to %d, not %d", MAX_CONCURRENCY,
                         callback->concurrency);
    return FL_OK;
}

fl_status fl_callback_step_create(const fl_callback *callback, fl_callback_step **out,
                                  fl_error *error) {
    fl_callback_step *self = fl_step_allocate(&fl_callback_class);
    if (!self) {
        if (callback->release)
            callback->release(callback->context);
        return FL_OUT_OF_MEMORY(error);
    }
    self->callback = *callback;
    self->callback.columns = self->callback.uneven = (fl_names){0};
    fl_status status = check_callback(self, callback->name, error);
    self->executor = (fl_step_executor){.name = self->callback.name,
                                        .threads = callback->concurrency,
                                        .host = callback->host_thread};
    if (status == FL_OK)
        *out = self;
    else
        fl_step_release(&self->base);
    return status;
}

static void destroy(fl_step *step) {
    fl_callback_step *self = (fl_callback_step *)step;
    if (self->callback.release)
        self->callback.release(self->callback.context);
    free((void *)self->callback.name);
    fl_strings_free(&self->reads);
    fl_schema_free(&self->results);
}

static fl_status bind(const fl_step *step, const fl_bind_context *context, fl_schema *results,
                      fl_step_traits *traits, fl_error *error) {
    const fl_callback_step *self = (const fl_callback_step *)step;
    traits->scope = self->callback.per_batch ? FL_SCOPE_BATCH : FL_SCOPE_ROWS;
    traits->executor = &self->executor;
    return fl_schema_add_all(results, &self->results, error);
}

static fl_status call_here(const fl_callback_step *step, const fl_call *call, fl_error *error) {
    fl_gate *gate = (fl_gate *)&step->gate;
    fl_gate_enter(gate, step->callback.concurrency);
    fl_status status = step->callback.run(step->callback.context, call, error);
    fl_gate_leave(gate);
    return status;
}

fl_status fl_callback_invoke(const fl_callback_step *step, fl_step_work *work, fl_call *call,
                             int64_t *blamed, fl_error *error) {
    int64_t rows = call->input->rows;
    for (int64_t i = 0; i < rows; i++)
        call->key = fl_hash(call->key, call->keys[i]);
    fl_error failure;
    fl_error_set(&failure, FL_ERROR_CALLBACK, "it failed without a message");
    fl_workers *workers = work ? work->workers : NULL;
    fl_status status = workers ? workers->class->call(workers, &step->callback, call,
                                                      &work->waiting_time, &failure)
                               : call_here(step, call, &failure);
    if (status == FL_OK)
        return FL_OK;
    failure.status = status < FL_ERROR_ARGUMENT ? FL_ERROR_CALLBACK : status;
    *blamed =
        failure.row >= 0 && failure.row < rows && !step->callback.per_batch ? failure.row : -1;
    failure.row = -1;
    fl_error_prefix(&failure, "%s", step->callback.name);
    return fl_error_copy(error, &failure);
}

static fl_status gather_column(const fl_column *from, const fl_step_work *work, fl_column *out,
                               fl_error *error) {
    FL_TRY(fl_column_init(out, &from->type, work->count, fl_type_is_fixed(&from->type),
                          work->budget, error));
    for (int64_t i = 0; i < work->count; i++)
        FL_TRY(fl_column_copy_row(out, i, from, work->slots[i], error));
    return FL_OK;
}

static fl_status gather_input(const fl_callback_step *self, const fl_step_work *work,
                              fl_batch *input, fl_error *error) {
    input->kind = FL_BATCH_FINISHED;
    fl_names names = fl_strings_view(&self->reads);
    for (size_t i = 0; i < names.count; i++) {
        fl_column column = {0};
        fl_status status = gather_column(work->inputs[i], work, &column, error);
        /* Padding a call of a few rows would make each row depend on which others it came with. */
        bool pads = column.type.has_filler && self->callback.per_batch;
        if (status == FL_OK && (column.type.even_within_batch || pads))
            status = fl_column_stack(&column, NULL, error);
        if (status != FL_OK) {
            fl_column_free(&column);
            return status;
        }
        FL_TRY(fl_batch_adopt(input, names.items[i], &column, error));
    }
    return FL_OK;
}

/* Blames the first row that lacks a result. Its slot would still hold an older batch's value. */
static fl_status check_filled(const fl_callback_step *self, const bool *filled, int64_t rows,
                              int64_t *blamed, fl_error *error) {
    int columns = fl_schema_count(&self->results);
    for (int64_t i = 0; i < rows * columns; i++) {
        if (filled[i])
            continue;
        *blamed = self->callback.per_batch ? -1 : i / columns;
        return FL_FAIL(error, FL_ERROR_DATA,
                       "%s: it gave no value for column \"%s\", which the first rows had",
                       self->callback.name, fl_schema_name(&self->results, (int)(i % columns)));
    }
    return FL_OK;
}

static fl_status call_with(const fl_callback_step *self, fl_step_work *work, fl_batch *input,
                           fl_buffer *scratch, fl_error *error) {
    FL_TRY(gather_input(self, work, input, error));
    uint64_t *keys = memset(scratch->data, 0, scratch->size);
    bool *filled = (bool *)(keys + work->count);
    for (int64_t i = 0; i < work->count; i++)
        keys[i] = fl_step_key(work, 0, work->slots[i]);
    fl_batch output = {
        .kind = FL_BATCH_VIEW,
        .rows = work->count,
        .view = {.schema = &self->results,
                 .columns = work->outputs,
                 .slots = work->slots,
                 .filled = filled,
                 .cancelled = work->cancelled},
    };
    fl_call call = {.input = input, .output = &output, .rows = work->ids, .keys = keys};
    fl_status status = fl_callback_invoke(self, work, &call, &work->done, error);
    FL_TRY(
        check_filled(self, filled, status == FL_OK ? work->count : work->done, &work->done, error));
    return status;
}

/* The function may have kept its arrays, so they stop counting against the budget. Text and bytes
 * are shared with the batch, and go on counting. */
static void release_input(fl_batch *input) {
    for (int i = 0; input && i < fl_batch_column_count(input); i++)
        if (fl_dtype_is_number(fl_batch_column(input, i)->type.dtype))
            fl_column_hand_over(fl_batch_column(input, i));
    fl_batch_release(input);
}

static fl_status run(const fl_step *step, fl_step_work *work, fl_error *error) {
    work->done = -1;
    int64_t row_bytes =
        (int64_t)sizeof(uint64_t) + fl_schema_count(&((const fl_callback_step *)step)->results);
    fl_buffer *scratch;
    FL_TRY(fl_buffer_create(work->budget, work->count * row_bytes, &scratch, error));
    fl_batch *input = NULL;
    fl_status status = fl_batch_create(work->count, &input, error);
    if (status == FL_OK)
        status = call_with((const fl_callback_step *)step, work, input, scratch, error);
    release_input(input);
    fl_buffer_release(scratch);
    return status;
}

static void save(const fl_step *step, bool portable, fl_vector *out) {
    const fl_callback_step *self = (const fl_callback_step *)step;
    fl_write_text(out, self->callback.name);
    fl_write_number(out, self->callback.per_batch);
    if (!portable) {
        fl_write_number(out, self->callback.concurrency);
        fl_write_number(out, (int64_t)(uintptr_t)self->callback.context);
    }
    fl_write_names(out, fl_strings_view(&self->reads));
    /* The results' types were learnt from a few calls, which may differ in another process. */
    if (!portable)
        fl_schema_write(&self->results, out);
}

static fl_status load(fl_reader *in, fl_step **out, fl_error *error) {
    fl_callback callback = FL_CALLBACK_OPTIONS;
    callback.name = fl_read_text(in);
    callback.per_batch = fl_read_bounded(in, 0, 1);
    callback.concurrency = (int)fl_read_bounded(in, 1, MAX_CONCURRENCY);
    uint64_t context = (uint64_t)fl_read_number(in);
    FL_TRY(fl_reader_check(in, error));
    if (!in->relinker.callback || !in->relinker.callback(in->relinker.context, context, &callback))
        return FL_REFUSE(error, "the saved dataset calls %s, and no function was given for it",
                         callback.name);
    fl_callback_step *self;
    FL_TRY(fl_callback_step_create(&callback, &self, error));
    fl_status status = fl_read_names(in, &self->reads, error);
    if (status == FL_OK)
        status = fl_schema_read(in, &self->results, error);
    return fl_step_publish(&self->base, status, out);
}

const fl_step_class fl_callback_class = {
    .name = "callback",
    .size = sizeof(fl_callback_step),
    .traits = {.is_random = true,
               .needs_ids = true,
               .takes_nulls = true,
               .takes_nested = true,
               .keeps_time = true},
    .bind = bind,
    .run = run,
    .save = save,
    .load = load,
    .destroy = destroy,
};

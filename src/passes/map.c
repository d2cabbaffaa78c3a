/* Adds a callback to a dataset. The callback is tried on sample rows from all over the dataset, to
 * learn its columns. The schema is therefore known, and mistakes show, when the pipeline is
 * built. */
#include "base/numbers.h"
#include "column/infer.h"
#include "loader/loader.h"
#include "order/split.h"
#include "passes/learn_padding.h"
#include "sources/memory/memory.h"
#include "steps/general/callback.h"

enum { SAMPLE_ROWS = FL_MOST_ROWS_IN_PROBE, ROWS_IN_SAMPLE_BATCH = 2, POLL_MS = 50 };

/* A scan leaves rows as they are, but in a loader a function of whole batches gets them padded. */
static fl_status pad_as_loader_would(fl_batch *batch, fl_error *error) {
    for (int i = 0; i < fl_batch_column_count(batch); i++)
        if (fl_batch_column(batch, i)->type.has_filler)
            FL_TRY(fl_column_stack(fl_batch_column(batch, i), NULL, error));
    return FL_OK;
}

static fl_status read_rows(fl_dataset *dataset, fl_span rows, const fl_callback *callback,
                           fl_batch **out, fl_error *error) {
    fl_iterator *iterator;
    FL_TRY(fl_dataset_scan(dataset, rows.start, rows.length, rows.length, NULL, &iterator, error));
    fl_status status = FL_PENDING;
    while (status == FL_PENDING)
        status = callback->interrupted && callback->interrupted(callback->context)
                     ? FL_FAIL(error, FL_ERROR_CANCELLED, "the call was interrupted")
                     : fl_iterator_next(iterator, POLL_MS, out, error);
    if (status == FL_OK && callback->per_batch) {
        status = pad_as_loader_would(*out, error);
        if (status != FL_OK) {
            fl_batch_release(*out);
            *out = NULL;
        }
    }
    fl_iterator_release(iterator);
    return status;
}

/* Calls the callback on one span of sample rows. `inputs` is NULL if the callback reads no
 * column. */
static fl_status try_callback(const fl_callback_step *step, fl_dataset *inputs, fl_span span,
                              fl_batch **out, fl_error *error) {
    int64_t rows[ROWS_IN_SAMPLE_BATCH], blamed;
    uint64_t keys[ROWS_IN_SAMPLE_BATCH];
    for (int64_t i = 0; i < ROWS_IN_SAMPLE_BATCH; i++) {
        rows[i] = span.start + i;
        keys[i] = fl_hash(0, (uint64_t)rows[i]);
    }
    fl_batch *input = NULL, *output = NULL;
    fl_status status = inputs ? read_rows(inputs, span, &step->callback, &input, error)
                              : fl_batch_create(span.length, &input, error);
    if (status == FL_OK)
        status = fl_batch_create(span.length, &output, error);
    if (status == FL_OK) {
        status = fl_callback_invoke(
            step, NULL,
            &(fl_call){.input = input, .output = output, .rows = rows, .keys = keys, .key = 0},
            &blamed, error);
        if (status != FL_OK)
            fl_error_prefix(error, "row %lld", (long long)span.start);
    }
    fl_batch_release(input);
    if (status == FL_OK)
        *out = output;
    else
        fl_batch_release(output);
    return status;
}

/* Returns true if the sample has the same numbers as the rows that it was made from. Sets
 * `has_any` if some number is not zero, since zero is the same in every unit. */
static bool is_unchanged(const fl_batch *given, const fl_batch *sample, const char *name,
                         bool *has_any) {
    int input = fl_batch_find(given, name), result = fl_batch_find(sample, name);
    for (int64_t row = 0; row < given->rows; row++) {
        fl_array before, after;
        if (!fl_batch_value(given, input, row, &before) ||
            !fl_batch_value(sample, result, row, &after))
            return false;
        if (!before.data || !after.data || (before.dtype == FL_NESTED && after.dtype == FL_NESTED))
            continue;
        int64_t count = fl_shape_bytes(FL_UINT8, before.ndim, before.shape);
        if (!fl_dtype_is_number(before.dtype) || !fl_dtype_is_number(after.dtype) ||
            fl_shape_bytes(FL_UINT8, after.ndim, after.shape) != count)
            return false;
        for (int64_t i = 0; i < count; i++) {
            double number = fl_number_at(before.data, before.dtype, i);
            if (number != fl_number_at(after.data, after.dtype, i))
                return false;
            *has_any |= number != 0;
        }
    }
    return true;
}

/* Many functions return their whole row. If a column comes back unchanged, its times keep their
 * unit, and a nested column stays uneven even though the samples agree in shape. The rows are read
 * again, because the function may have changed them in place. */
static fl_status keep_traits(fl_callback_step *step, fl_dataset *inputs, int result,
                             fl_batch *const *samples, const fl_span *spans, size_t count,
                             fl_error *error) {
    const char *name = fl_schema_name(&step->results, result);
    int input = fl_schema_find(&inputs->schema, name);
    if (input < 0)
        return FL_OK;
    const fl_type *before = fl_schema_type(&inputs->schema, input);
    fl_type *type = fl_schema_type(&step->results, result);
    bool looks_fixed = fl_type_holds_nested(before) && fl_type_is_fixed(type) && type->ndim > 0 &&
                       type->ndim == before->ndim;
    bool keeps =
        fl_dtype_is_number(type->dtype) && (before->time.kind != FL_NOT_TIME || looks_fixed);
    bool has_any = false;
    for (size_t i = 0; keeps && i < count; i++) {
        fl_batch *given;
        FL_TRY(read_rows(inputs, spans[i], &step->callback, &given, error));
        keeps = is_unchanged(given, samples[i], name, &has_any);
        fl_batch_release(given);
    }
    type->time = keeps && has_any ? before->time : (fl_time){0};
    if (keeps && looks_fixed)
        fl_type_loosen_like(type, before);
    return FL_OK;
}

static bool pads_any(const fl_schema *results) {
    for (int i = 0; i < fl_schema_count(results); i++)
        if (fl_schema_type(results, i)->even_within_batch &&
            fl_dtype_is_number(fl_schema_type(results, i)->dtype))
            return true;
    return false;
}

/* `spans` are those of the samples that worked. */
static fl_status learn_padding(fl_callback_step *step, fl_dataset *inputs, const fl_span *spans,
                               size_t span_count, fl_error *error) {
    int64_t numbers[SAMPLE_ROWS], count = 0;
    for (size_t i = 0; i < span_count; i++)
        for (int64_t row = 0; row < spans[i].length; row++)
            numbers[count++] = spans[i].start + row;
    fl_dataset *chosen;
    fl_batch *rows;
    FL_TRY(fl_dataset_take(inputs, numbers, count, &chosen, error));
    fl_status status = read_rows(chosen, (fl_span){0, count}, &step->callback, &rows, error);
    fl_dataset_release(chosen);
    /* An earlier function may fail on this larger batch, and that is for a loader to report. */
    if (status != FL_OK)
        return status == FL_ERROR_DATA || status == FL_ERROR_CALLBACK ? FL_OK : status;
    status = fl_learn_padding(step, rows, numbers, error);
    fl_batch_release(rows);
    return status;
}

/* Sets the step's `results` from samples. A sample that fails is skipped, as long as another works,
 * because it is the loader's job to deal with bad rows. */
static fl_status learn_results(fl_callback_step *step, fl_dataset *inputs, int64_t rows,
                               fl_names uneven, fl_error *error) {
    if (rows == 0)
        return FL_REFUSE(error, "there is no row to learn the columns of %s from",
                         step->callback.name);
    int64_t each = step->callback.per_batch ? ROWS_IN_SAMPLE_BATCH : 1;
    int64_t tries = fl_clamp(rows / each, 1, SAMPLE_ROWS / each);
    fl_batch *samples[SAMPLE_ROWS];
    fl_span spans[SAMPLE_ROWS];
    size_t count = 0;
    fl_error failure = {0}, latest;
    bool stopped = false;
    for (int64_t i = 0; i < tries && !stopped; i++) {
        fl_span span = {fl_split_part(rows, tries, i).start, fl_min(each, rows)};
        fl_status status = try_callback(step, inputs, span, &samples[count], &latest);
        spans[count] = span;
        count += status == FL_OK;
        stopped =
            status == FL_ERROR_CANCELLED || status == FL_ERROR_MEMORY || status == FL_ERROR_IO;
        if (stopped || (status != FL_OK && i == 0))
            failure = latest;
    }
    if (count == 0 || stopped) {
        fl_error_copy(error, &failure);
    } else {
        failure.status =
            fl_batch_infer_schema((const fl_batch *const *)samples, count, uneven,
                                  inputs ? &inputs->schema : NULL, &step->results, error);
        if (failure.status == FL_OK && fl_schema_count(&step->results) == 0)
            failure.status = FL_REFUSE(error, "it gave no columns");
        for (int i = 0; inputs && failure.status == FL_OK && i < fl_schema_count(&step->results);
             i++)
            failure.status = keep_traits(step, inputs, i, samples, spans, count, error);
        if (inputs && failure.status == FL_OK && pads_any(&step->results))
            failure.status = learn_padding(step, inputs, spans, count, error);
        if (failure.status != FL_OK)
            fl_error_prefix(error, "%s", step->callback.name);
    }
    while (count > 0)
        fl_batch_release(samples[--count]);
    return failure.status;
}

static fl_status add_step(fl_dataset *dataset, fl_callback_step *step, const fl_callback *callback,
                          fl_dataset **out, fl_error *error) {
    fl_names reads =
        callback->columns.items ? callback->columns : fl_strings_view(&dataset->schema.names);
    FL_TRY(fl_strings_add_all(&step->reads, reads, error));
    fl_dataset *inputs = NULL;
    if (reads.count > 0)
        FL_TRY(fl_dataset_select(dataset, reads, &inputs, error));
    fl_status status = learn_results(step, inputs, dataset->rows, callback->uneven, error);
    fl_dataset_release(inputs);
    return status == FL_OK ? fl_dataset_apply(dataset, &step->base, reads, NULL, out, error)
                           : status;
}

/* Adds the callback to `dataset`. If that is NULL, adds it to `rows` new rows without columns. */
static fl_status add_callback(fl_dataset *dataset, int64_t rows, const fl_callback *given,
                              fl_dataset **out, fl_error *error) {
    fl_callback callback = FL_CALLBACK_OPTIONS;
    FL_TRY(fl_options_merge(&callback, sizeof callback, given, error));
    fl_callback_step *step;
    FL_TRY(fl_callback_step_create(&callback, &step, error));
    fl_source *counter;
    fl_dataset *bare = NULL;
    fl_status status = dataset ? FL_OK : fl_counter_open(rows, &counter, error);
    if (status == FL_OK && !dataset)
        status = fl_dataset_from_source(counter, &bare, error);
    if (status == FL_OK)
        status = add_step(dataset ? dataset : bare, step, &callback, out, error);
    fl_dataset_release(bare);
    fl_step_release(&step->base);
    return status;
}

fl_status fl_dataset_map(fl_dataset *dataset, const fl_callback *callback, fl_dataset **out,
                         fl_error *error) {
    return add_callback(dataset, 0, callback, out, error);
}

fl_status fl_from_callback(int64_t rows, const fl_callback *callback, fl_dataset **out,
                           fl_error *error) {
    return add_callback(NULL, rows, callback, out, error);
}

static fl_status add_call(fl_dataset *rows, fl_callback_step *step, fl_names columns,
                          fl_dataset **out, fl_error *error) {
    fl_names reads = columns.items ? columns : fl_strings_view(&rows->schema.names);
    FL_TRY(fl_strings_add_all(&step->reads, reads, error));
    fl_dataset *merged;
    FL_TRY(fl_dataset_apply(rows, &step->base, reads, NULL, &merged, error));
    fl_status status = fl_dataset_select(merged, fl_strings_view(&step->results.names), out, error);
    fl_dataset_release(merged);
    return status;
}

fl_status fl_dataset_call(fl_dataset *dataset, const fl_callback *callback, fl_dtype dtype,
                          fl_dataset **out, fl_error *error) {
    fl_callback_step *step;
    FL_TRY(fl_callback_step_create(callback, &step, error));
    fl_dataset *fixed = NULL;
    fl_status status = fl_schema_add(&step->results, FL_CALL_RESULT, &(fl_type){dtype}, error);
    if (status == FL_OK)
        status = fl_dataset_fix(dataset, &fixed, error);
    if (status == FL_OK)
        status = add_call(fixed, step, callback->columns, out, error);
    fl_dataset_release(fixed);
    fl_step_release(&step->base);
    return status;
}

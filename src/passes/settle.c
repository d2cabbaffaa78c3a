/* Settles a step whose result's type depends on the files, as DecodeNpy's does. The headers of
 * sample rows from all over the dataset supply the arguments that the user left out. The settled
 * step has those arguments, so a saved dataset loads without reading anything. */
#include "base/threads/cancel_scope.h"
#include "column/infer.h"
#include "loader/scan.h"
#include "order/split.h"

enum { SAMPLE_ROWS = 16 };

/* A step that turns a file into the fl_array that describes it. Inspecting runs as a step so that
 * the engine names the file and the row in an error. */
typedef struct inspector {
    fl_step base;
    const fl_step *unsettled; /* Borrowed. */
} inspector;

static fl_status bind_inspector(const fl_step *step, const fl_bind_context *context,
                                fl_schema *results, fl_step_traits *traits, fl_error *error) {
    return fl_schema_add(results, context->into, &(fl_type){.dtype = FL_BYTES}, error);
}

static fl_status inspect_rows(const fl_step *step, fl_step_work *work, fl_error *error) {
    const fl_step *unsettled = ((const inspector *)step)->unsettled;
    for (; work->done < work->count; work->done++) {
        int64_t slot = work->slots[work->done];
        fl_array file = fl_column_get(work->inputs[0], slot), described;
        if (!file.data)
            return FL_FAIL(error, FL_ERROR_DATA, "the value is missing");
        FL_TRY(unsettled->class->inspect_sample(unsettled, (fl_bytes){file.data, file.size},
                                                &described, error));
        void *out;
        FL_TRY(fl_column_reserve_bytes(work->outputs[0], slot, sizeof described, &out, error));
        memcpy(out, &described, sizeof described);
    }
    return FL_OK;
}

static void save_inspector(const fl_step *step, bool portable, fl_vector *out) {}

static const fl_step_class inspector_class = {.name = "inspect",
                                              .size = sizeof(inspector),
                                              .bind = bind_inspector,
                                              .run = inspect_rows,
                                              .save = save_inspector};

static fl_status add_inspector(const fl_step *unsettled, fl_dataset *dataset, const char *column,
                               fl_dataset **out, fl_error *error) {
    inspector *step = fl_step_allocate(&inspector_class);
    if (!step)
        return FL_OUT_OF_MEMORY(error);
    step->unsettled = unsettled;
    fl_status status = fl_dataset_transform(dataset, column, &step->base, NULL, out, error);
    fl_step_release(&step->base);
    return status;
}

static fl_status observe(void *guess, int64_t first_row, const fl_batch *batch, fl_slots slots,
                         fl_error *error) {
    fl_array described;
    memcpy(&described, fl_column_get(fl_batch_column(batch, 0), 0).data, sizeof described);
    described.data = &described; /* An array without data would count as missing. */
    if (fl_type_guess_observe(guess, &described, error) == FL_OK)
        return FL_OK;
    fl_error_append(error, "; pass a shape to say which rows are right");
    return FL_ERROR_ARGUMENT;
}

/* A bad row is skipped, as long as another works, because it is the loader's job to deal with it.
 */
static fl_status sample_rows(fl_dataset *inspected, const char *column, fl_type_guess *guess,
                             fl_error *error) {
    int64_t rows = inspected->rows, tries = fl_min(rows, SAMPLE_ROWS);
    fl_error first_failure, failure;
    fl_error_set(&first_failure, FL_ERROR_ARGUMENT, "there is no row to learn its result from");
    for (int64_t i = 0; i < tries; i++) {
        fl_loader_extras one_row = fl_one_pass(fl_split_part(rows, tries, i).start, 1);
        fl_status status = fl_scan_run(&(fl_scan){.dataset = inspected,
                                                  .columns = {&column, 1},
                                                  .see = observe,
                                                  .context = guess,
                                                  .batch_size = 1,
                                                  .extras = &one_row,
                                                  .threads = 1},
                                       &failure);
        if (status != FL_OK && status != FL_ERROR_DATA && status != FL_ERROR_CALLBACK)
            return fl_error_copy(error, &failure);
        if (status != FL_OK && i == 0)
            first_failure = failure;
    }
    return guess->any_value || guess->any_empty ? FL_OK : fl_error_copy(error, &first_failure);
}

static fl_status create_settled(const fl_step *step, fl_type_guess *guess, fl_step **out,
                                fl_error *error) {
    if (guess->any_empty)
        guess->type.shape[0] = FL_UNEVEN;
    fl_vector json = {0};
    step->class->write_settled(step, &guess->type, &json);
    fl_status status = fl_vector_check(&json, error);
    if (status == FL_OK)
        status = fl_step_create(step->class->name, json.data, out, error);
    fl_vector_free(&json);
    return status;
}

/* `dataset` has been unwrapped. A column that is not bytes is left for binding to refuse. */
static fl_status settle(fl_step *step, fl_dataset *dataset, const char *column, fl_step **out,
                        fl_error *error) {
    int index = fl_schema_find(&dataset->schema, column);
    const fl_type *type = index < 0 ? NULL : fl_schema_type(&dataset->schema, index);
    if (!type || type->dtype != FL_BYTES || type->ndim != 0) {
        *out = fl_step_retain(step);
        return FL_OK;
    }
    fl_dataset *inspected;
    FL_TRY(add_inspector(step, dataset, column, &inspected, error));
    fl_type_guess guess = {.type = {.dtype = FL_OBJECT}};
    fl_status status = sample_rows(inspected, column, &guess, error);
    fl_dataset_release(inspected);
    if (status != FL_OK)
        fl_error_prefix(error, "%s", step->class->name);
    return status == FL_OK ? create_settled(step, &guess, out, error) : status;
}

fl_status fl_step_settle(fl_step *step, fl_dataset *dataset, const char *column,
                         const fl_monitor *monitor, fl_step **out, fl_error *error) {
    if (!step->traits.is_unsettled) {
        *out = fl_step_retain(step);
        return FL_OK;
    }
    fl_cancel_scope before = fl_cancel_scope_swap((fl_cancel_scope){.monitor = monitor});
    fl_dataset *unwrapped = fl_dataset_retain(dataset);
    fl_status status = fl_dataset_unwrap_struct(&unwrapped, column, error);
    if (status == FL_OK)
        status = settle(step, unwrapped, column, out, error);
    fl_dataset_release(unwrapped);
    fl_cancel_scope_swap(before);
    return status;
}

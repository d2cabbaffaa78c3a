/* The verb that resamples a dataset so that every value of a column is equally likely. One scan
 * counts the values, and each row is then weighted by one over the count of its value. */
#include <stdlib.h>

#include "base/numbers.h"
#include "base/threads/cancel_scope.h"
#include "loader/scan.h"

typedef struct labelled_row {
    uint64_t label; /* A hash of the row's value. */
    int64_t row;
} labelled_row;

static int compare_labels(const void *first, const void *second) {
    uint64_t a = ((const labelled_row *)first)->label, b = ((const labelled_row *)second)->label;
    return (a > b) - (a < b);
}

static fl_status note_labels(void *rows, int64_t first_row, const fl_batch *batch, fl_slots slots,
                             fl_error *error) {
    fl_array value;
    for (int64_t row = first_row; fl_batch_value(batch, 0, row - first_row, &value); row++)
        ((labelled_row *)rows)[row] =
            (labelled_row){value.data ? fl_hash_bytes(0, value.data, value.size) : 0, row};
    return FL_OK;
}

static fl_status weigh_rows(fl_dataset *dataset, const char *column, const fl_monitor *monitor,
                            double *weights, fl_error *error) {
    int64_t count = dataset->rows;
    labelled_row *rows = calloc((size_t)count + 1, sizeof *rows);
    fl_cancel_scope before = fl_cancel_scope_swap((fl_cancel_scope){.monitor = monitor});
    fl_status status = rows ? fl_scan_run(&(fl_scan){.dataset = dataset,
                                                     .columns = {&column, 1},
                                                     .doing = "Reading",
                                                     .see = note_labels,
                                                     .context = rows},
                                          error)
                            : FL_OUT_OF_MEMORY(error);
    fl_cancel_scope_swap(before);
    if (status == FL_OK)
        qsort(rows, (size_t)count, sizeof *rows, compare_labels);
    for (int64_t first = 0, end = 0; status == FL_OK && first < count; first = end) {
        while (end < count && rows[end].label == rows[first].label)
            end++;
        for (int64_t i = first; i < end; i++)
            weights[rows[i].row] = 1 / (double)(end - first);
    }
    free(rows);
    return status;
}

static fl_status check_labels(const fl_dataset *labels, const char *column, fl_error *error) {
    const fl_type *type = fl_schema_type(&labels->schema, 0);
    if (type->ndim > 0 || type->dtype > FL_TEXT)
        return FL_REFUSE(error,
                         "balancing needs one number or text in each row, but column \"%s\" is %s; "
                         "give a weight for each row instead",
                         column, fl_type_label(type).text);
    return FL_OK;
}

fl_status fl_dataset_balance(fl_dataset *dataset, const char *column, int64_t rows,
                             const fl_monitor *monitor, fl_dataset **out, fl_error *error) {
    fl_dataset *labels;
    FL_TRY(fl_dataset_select(dataset, (fl_names){&column, 1}, &labels, error));
    double *weights = calloc((size_t)dataset->rows + 1, sizeof *weights);
    fl_status status = weights ? check_labels(labels, column, error) : FL_OUT_OF_MEMORY(error);
    if (status == FL_OK)
        status = weigh_rows(labels, column, monitor, weights, error);
    if (status == FL_OK)
        status = fl_dataset_resample(dataset, weights, dataset->rows, rows, out, error);
    free(weights);
    fl_dataset_release(labels);
    return status;
}

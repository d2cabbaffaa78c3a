/* A dataset whose rows are drawn anew in each epoch. */
#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "dataset/dataset.h"

fl_status fl_dataset_draw(fl_dataset *child, fl_draws draws, fl_dataset **out, fl_error *error) {
    fl_dataset *node = fl_node_create(FL_NODE_RESAMPLE, &child, 1);
    if (!node) {
        free(draws.starts);
        return FL_OUT_OF_MEMORY(error);
    }
    node->draws = draws;
    node->rows = draws.count;
    node->varies = node->repeats = true;
    node->identity = fl_hash_bytes(fl_hash(child->identity, (uint64_t)draws.count), draws.starts,
                                   (size_t)draws.rows * sizeof *draws.starts);
    return fl_node_publish(node, fl_schema_add_all(&node->schema, &child->schema, error), out,
                           error);
}

static fl_status check_weights(const double *weights, int64_t count, fl_error *error) {
    bool any = false;
    for (int64_t row = 0; row < count; row++) {
        if (!(weights[row] >= 0 && isfinite(weights[row])))
            return FL_REFUSE(error, "the weight of row %lld must be a number from 0 up, not %g",
                             (long long)row, weights[row]);
        any |= weights[row] > 0;
    }
    if (!any)
        return FL_REFUSE(error, "there is nothing to draw: %s",
                         count == 0 ? "the dataset has no rows" : "every weight is 0");
    return FL_OK;
}

fl_status fl_dataset_resample(fl_dataset *dataset, const double *weights, int64_t count,
                              int64_t rows, fl_dataset **out, fl_error *error) {
    if (count != dataset->rows)
        return FL_REFUSE(error, "there are %lld weights for %lld rows", (long long)count,
                         (long long)dataset->rows);
    FL_TRY(check_weights(weights, count, error));
    rows = rows == FL_AUTO ? dataset->rows : rows;
    if (rows < 0 || rows > FL_HUGE_SIZE)
        return FL_REFUSE(error, "a dataset cannot have %lld rows", (long long)rows);
    fl_dataset *fixed;
    FL_TRY(fl_dataset_fix(dataset, &fixed, error));
    fl_draws draws;
    fl_status status = fl_draws_init(&draws, weights, count, rows, error);
    if (status == FL_OK)
        status = fl_dataset_draw(fixed, draws, out, error);
    fl_dataset_release(fixed);
    return status;
}

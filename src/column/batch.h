/* Named columns of equal length, as they cross the public API. There are three kinds:
 *  - finished: what a loader hands over, or a callback reads;
 *  - open: what a caller fills with values of any type, for a schema to be inferred from them;
 *  - a view: what a callback fills, straight into the slots of a batch in the making. */
#pragma once

#include "column/column.h"

typedef enum fl_batch_kind { FL_BATCH_FINISHED, FL_BATCH_OPEN, FL_BATCH_VIEW } fl_batch_kind;

/* The slots that a callback's results go to. */
typedef struct fl_batch_view {
    const fl_schema *schema;
    fl_column *const *columns; /* NULL where nobody wants the result */
    const int64_t *slots;
    bool *filled; /* [row * columns + column] */
    const atomic_bool *cancelled;
} fl_batch_view;

struct fl_batch {
    fl_batch_kind kind;
    int64_t rows;
    fl_strings names;
    fl_vector columns; /* of fl_column; an open batch's cells each have a type of their own */
    fl_batch_view view;
};

static inline fl_column *fl_batch_column(const fl_batch *batch, int column) {
    return (fl_column *)batch->columns.data + column;
}

/* Moves a column into the batch, and frees it on failure. */
FL_CHECKED fl_status fl_batch_adopt(fl_batch *batch, const char *name, fl_column *column,
                                    fl_error *error);
void fl_batch_hand_over(fl_batch *batch);
/* A finished batch of its dense columns, which share their memory. */
FL_CHECKED fl_status fl_batch_share_arrays(const fl_batch *batch, fl_batch **out, fl_error *error);

/* The narrowest schema that holds every value in these open batches. The columns in `uneven` get
 * no fixed dimensions. */
FL_CHECKED fl_status fl_batch_infer_schema(const fl_batch *const *batches, size_t count,
                                           fl_names uneven, fl_schema *schema, fl_error *error);

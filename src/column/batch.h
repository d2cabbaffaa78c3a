/* The inside of fl_batch: named columns, in the form that crosses the public API.
 * Most functions on batches are public, and are declared in feedline.h. */
#pragma once

#include "column/column.h"

typedef enum fl_batch_kind {
    /* The batch cannot be filled further. A loader hands these over, and a callback reads them. */
    FL_BATCH_FINISHED,
    /* A caller fills the batch with values of any type, and a schema is then inferred from them. */
    FL_BATCH_OPEN,
    /* A callback fills the batch, and each value goes straight into a batch that is being made. */
    FL_BATCH_VIEW,
    /* A callback fills the batch, and each value is passed on to another process. */
    FL_BATCH_FORWARDED,
} fl_batch_kind;

/* The destination of a view: the slots that a callback's results are written to. Every pointer is
 * borrowed. */
typedef struct fl_batch_view {
    const fl_schema *schema;      /* the columns that the callback returns */
    fl_column *const *columns;    /* one for each column of `schema`; NULL if it is not needed */
    const int64_t *slots;         /* for each row of the view, its row in those columns */
    bool *filled;                 /* which values have been set, at [row * column count + column] */
    const atomic_bool *cancelled; /* once this is true, setting a value fails */
} fl_batch_view;

/* Where the values of a forwarded batch go. `row` is -1 for an array that has all the rows. */
typedef struct fl_batch_forwarding {
    void *context;
    fl_status (*set)(void *context, const char *name, int64_t row, const fl_array *value,
                     fl_error *error);
} fl_batch_forwarding;

struct fl_batch {
    fl_batch_kind kind;
    int64_t rows;
    fl_strings names;
    /* The fl_column for each name. In an open batch, each cell has its own dtype and shape. */
    fl_vector columns;
    fl_batch_view view;             /* used only if `kind` is FL_BATCH_VIEW */
    fl_batch_forwarding forwarding; /* used only if `kind` is FL_BATCH_FORWARDED */
    void *object;                   /* optional; see fl_batch_keep_object */
    void (*release_object)(void *object);
};

static inline fl_column *fl_batch_column(const fl_batch *batch, int column) {
    return (fl_column *)batch->columns.data + column;
}

/* Moves `column` into the batch and zeroes the caller's struct. On failure the column is freed. */
FL_CHECKED fl_status fl_batch_adopt(fl_batch *batch, const char *name, fl_column *column,
                                    fl_error *error);
/* Refuses a batch in which a collator has made a column longer or shorter than the batch. */
FL_CHECKED fl_status fl_batch_check_rows(const fl_batch *batch, fl_error *error);
/* Stops counting the batch's buffers against the budget; see fl_buffer_hand_over. */
void fl_batch_hand_over(fl_batch *batch);
/* Creates a finished batch that has only the dense columns of `batch`. The two batches share those
 * columns' memory. The caller must release the new batch. */
FL_CHECKED fl_status fl_batch_share_arrays(const fl_batch *batch, fl_batch **out, fl_error *error);

/* Adds to `schema` the narrowest types that hold every value in these open batches. Each column
 * named in `uneven` gets no fixed dimensions, except for an image's channels. `inputs` are the
 * columns from which the values were made, or NULL. A column that replaces an input with nulls may
 * have nulls too. */
FL_CHECKED fl_status fl_batch_infer_schema(const fl_batch *const *batches, size_t count,
                                           fl_names uneven, const fl_schema *inputs,
                                           fl_schema *schema, fl_error *error);

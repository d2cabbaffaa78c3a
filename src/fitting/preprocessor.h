/* A preprocessor is an immutable list of steps. steps/fitted/fitted.h describes those steps. */
#pragma once

#include "dataset/dataset.h"
#include "steps/fitted/fitted.h"

struct fl_preprocessor {
    fl_strings columns; /* every column that its steps read */
    size_t count;
    fl_fitted *steps[];
};

/* Allocates a preprocessor with `count` steps, all NULL. Returns NULL if memory runs out. */
fl_preprocessor *fl_preprocessor_allocate(size_t count);
/* If `status` is FL_OK, completes the preprocessor and hands it to `out`. Otherwise releases it. */
FL_CHECKED fl_status fl_preprocessor_publish(fl_preprocessor *preprocessor, fl_status status,
                                             fl_preprocessor **out, fl_error *error);

/* Replaces `dataset` with a dataset that ends in this fitted step. */
FL_CHECKED fl_status fl_add_fitted_step(fl_dataset **dataset, fl_fitted *step, fl_error *error);
/* Fits a step to a schema, without any rows. A step that needs no rows is then complete. Any other
 * comes out as a stand-in, which is good only for working out the schema of its results. */
FL_CHECKED fl_status fl_fit_to_schema(const fl_fitted *step, const fl_schema *schema,
                                      fl_fitted **out, fl_error *error);
fl_status fl_refuse_unfitted(const fl_fitted *step, fl_error *error);
/* Refuses a Concatenator whose result would replace one of `columns` that it does not join. */
FL_CHECKED fl_status fl_check_target(const fl_fitted *step, fl_names columns, fl_error *error);

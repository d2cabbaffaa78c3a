/* A preprocessor is an immutable list of steps of the kind that steps/fitted/fitted.h describes. */
#pragma once

#include "dataset/dataset.h"
#include "steps/fitted/fitted.h"

struct fl_preprocessor {
    fl_strings columns; /* that its steps read */
    size_t count;
    fl_fitted *steps[];
};

/* With room for `count` steps, all NULL; or NULL. */
fl_preprocessor *fl_preprocessor_allocate(size_t count);
/* Completes it and hands it to `out` if `status` is FL_OK, and releases it if not. */
FL_CHECKED fl_status fl_preprocessor_publish(fl_preprocessor *preprocessor, fl_status status,
                                             fl_preprocessor **out, fl_error *error);

/* Replaces `dataset` with one that has this fitted step. */
FL_CHECKED fl_status fl_add_fitted_step(fl_dataset **dataset, fl_fitted *step, fl_error *error);
/* The step as it would be fitted on any rows of this schema, or if it needs them, on none. */
FL_CHECKED fl_status fl_fit_to_schema(const fl_fitted *step, const fl_schema *schema,
                                      fl_fitted **out, fl_error *error);
fl_status fl_refuse_unfitted(const fl_fitted *step, fl_error *error);
/* Refuses a Concatenator whose result would replace a column that is not part of it. */
FL_CHECKED fl_status fl_check_target(const fl_fitted *step, fl_names columns, fl_error *error);

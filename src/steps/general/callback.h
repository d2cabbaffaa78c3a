/* The caller's own function as a step. It gets copies of its columns, which it may keep or change,
 * and writes its results straight into the batch. */
#pragma once

#include "base/threads/gate.h"
#include "steps/step.h"

typedef struct fl_callback_step {
    fl_step base;
    fl_callback callback; /* its name is owned, and its lists are not kept */
    fl_strings reads;
    fl_gate gate; /* each loader has threads of its own for it */
} fl_callback_step;

/* The step has no results yet. From here on it answers for callback->release, even on failure. */
FL_CHECKED fl_status fl_callback_step_create(const fl_callback *callback, fl_callback_step **out,
                                             fl_error *error);

/* Calls the function. After a failure, `blamed` is the row at fault or -1. */
FL_CHECKED fl_status fl_callback_invoke(const fl_callback_step *step, fl_call *call,
                                        int64_t *blamed, fl_error *error);

/* NULL for any other step. */
static inline const fl_callback *fl_step_callback(const fl_step *step) {
    return step->class == &fl_callback_class ? &((const fl_callback_step *)step)->callback : NULL;
}

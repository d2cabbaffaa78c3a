/* The caller's own function as a step. The function gets copies of its input columns, which it may
 * keep or change, and writes its results straight into the batch. */
#pragma once

#include "base/threads/gate.h"
#include "steps/step.h"
#include "workers/workers.h"

typedef struct fl_callback_step {
    fl_step base;
    fl_callback callback; /* The step owns `name`. The lists `columns` and `uneven` are empty. */
    fl_strings reads;
    fl_schema results;
    fl_step_executor executor;
    /* Every loader has its own threads for the step. The gate holds them all, together, to the
     * callback's `concurrency`. */
    fl_gate gate;
} fl_callback_step;

/* The caller must fill in `reads` and `results` before the step is bound. This call takes on the
 * duty to call `callback->release`, even if it fails. */
FL_CHECKED fl_status fl_callback_step_create(const fl_callback *callback, fl_callback_step **out,
                                             fl_error *error);

/* Calls the function in one of the workers of `work`, if it has any, or else on this thread. `work`
 * may be NULL. After a failure, `blamed` is the index of the row at fault, or -1. */
FL_CHECKED fl_status fl_callback_invoke(const fl_callback_step *step, fl_step_work *work,
                                        fl_call *call, int64_t *blamed, fl_error *error);

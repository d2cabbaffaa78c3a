/* A list of image steps that another step holds as an argument, and applies to some rows only. */
#pragma once

#include "steps/image/image_step.h"

/* A zeroed fl_inner_steps is an empty list. */
typedef struct fl_inner_steps {
    size_t count;
    fl_step **items;
} fl_inner_steps;

/* Makes the steps from a JSON list, each of whose entries is a name and arguments. What they do
 * with boxes and shapes is added to the traits of `outer`, which holds them. `out` must start
 * zeroed, and the caller must free it even on failure. */
FL_CHECKED fl_status fl_inner_steps_init(fl_inner_steps *out, const struct json_t *list,
                                         fl_step *outer, fl_error *error);
void fl_inner_steps_free(fl_inner_steps *steps);

/* Changes the type of some pixels into the type that they have after the steps. Refuses a step that
 * changes more of the type than its shape. */
FL_CHECKED fl_status fl_inner_steps_bind(const fl_inner_steps *steps, fl_type *type,
                                         fl_error *error);
/* Marks as uneven each side of `type` that has another length in `alternative`. */
void fl_type_allow_alternative(fl_type *type, const fl_type *alternative);

/* Has each step note its work on the canvas, with random numbers of its own. */
FL_CHECKED fl_status fl_inner_steps_fold(const fl_inner_steps *steps, fl_canvas *canvas,
                                         fl_random *random, fl_error *error);

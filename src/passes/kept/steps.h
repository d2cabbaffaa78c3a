/* The steps of cache(key=) and materialize(). Both keep their dataset's rows in a keeper. They lie
 * here and not in steps/, because a keeper runs loaders of its own. */
#pragma once

#include "passes/kept/keeper.h"

typedef struct fl_kept_step {
    fl_step base;
    fl_keeper_name name; /* The step owns `key`. */
    fl_keeper *keeper;   /* It is created when the step is bound, which happens only once. */
} fl_kept_step;

/* The step of cache(key=) reads every column. A row that is not yet kept comes along its route, as
 * part of the loader's own batch, and is kept as it passes. */
extern const fl_step_class fl_keyed_cache_class;
/* The step of materialize() reads no column and replaces them all, so a plan leaves out every step
 * and every read that comes before it. */
extern const fl_step_class fl_materialised_class;

FL_CHECKED fl_status fl_kept_step_create(const fl_step_class *class, const fl_keeper_name *name,
                                         fl_step **out, fl_error *error);

/* ---- What the two classes share */

fl_status fl_kept_step_bind(const fl_step *step, const fl_bind_context *context, fl_schema *results,
                            fl_step_traits *traits, fl_error *error);
/* Reads `count` rows from the keeper, starting at row `work->done`, and advances `work->done`. */
FL_CHECKED fl_status fl_kept_step_read(const fl_kept_step *step, fl_step_work *work, int64_t count,
                                       fl_error *error);
void fl_kept_step_save(const fl_step *step, bool portable, fl_vector *out);
FL_CHECKED fl_status fl_kept_step_load(const fl_step_class *class, fl_reader *in, fl_step **out,
                                       fl_error *error);
void fl_kept_step_destroy(fl_step *step);

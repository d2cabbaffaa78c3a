/* Steps that learn from a table, as scikit-learn's do. One step serves any number of columns, since
 * tables can have thousands.
 *
 * Such a step is made from a JSON object, which is also what users store, so it must stay readable:
 *     {"step": "StandardScaler", "options": {...}, "fitted": [{"column": "x", "mean": 1.5, ...}]}
 * Fitting makes a new step, with `fitted`. */
#pragma once

#include <jansson.h>

#include "steps/step.h"
#include "table/summary.h"

/* The first member of each class's own struct. */
typedef struct fl_fitted {
    fl_step base;
    json_t *options;
    bool names_columns; /* else it takes those that suit it */
    fl_strings named, excluded;

    bool is_fitted;
    fl_strings columns;
    void *states; /* what it has learnt of each of those */
} fl_fitted;

/* One column of a run of rows. */
typedef struct fl_column_work {
    const void *state;
    const fl_column *in;
    fl_column *out;
    fl_slots slots;
    int64_t done; /* after a failure, the rows before the one at fault */
} fl_column_work;

typedef struct fl_fitted_class {
    fl_step_class base; /* begin with FL_FITTED_STEP */
    size_t state_size;
    /* NULL if it can take a column of this type, and else what it needs. */
    const char *(*objection)(const fl_fitted *step, const fl_type *type);
    /* Whether, of those, it takes one that was not named. */
    bool (*suits)(const fl_fitted *step, const fl_type *type);
    /* Optional. FL_NEEDS_ flags. */
    unsigned (*needs)(const fl_fitted *step);
    /* Optional. Adds to a column's entry in `fitted`. `type` is NULL if the step needs nothing and
     * has seen no dataset. A summary that has seen no rows asks for any entry that gives the right
     * kind of result. */
    fl_status (*learn)(const fl_fitted *step, const fl_type *type, fl_summary *summary,
                       json_t *entry, fl_error *error);
    /* Optional. From an entry to a zeroed state, which `forget` frees, even if half built. */
    fl_status (*recall)(fl_fitted *step, const json_t *entry, void *state, fl_error *error);
    void (*forget)(void *state);

    /* For a step that replaces each column. */
    fl_status (*bind_column)(const fl_fitted *step, const void *state, fl_type *type,
                             fl_error *error);
    fl_status (*run_column)(const fl_fitted *step, fl_column_work *work, fl_error *error);
    /* Optional. Turns a column's summary into its result's, which saves a pass. */
    fl_status (*carry)(const void *state, fl_summary *summary, fl_error *error);
} fl_fitted_class;

#define FL_FITTED_STEP(step_name, own_struct)                                                      \
    .name = (step_name), .size = sizeof(own_struct), .takes_nulls = true,                          \
    .destroy = fl_fitted_destroy
#define FL_COLUMNWISE_STEP(step_name, own_struct)                                                  \
    FL_FITTED_STEP(step_name, own_struct), .is_columnwise = true,                                  \
        .bind_all = fl_fitted_bind_columns, .run = fl_fitted_run_columns

extern const fl_fitted_class fl_concatenator_class, fl_label_encoder_class, fl_log1p_class,
    fl_min_max_scaler_class, fl_one_hot_encoder_class, fl_ordinal_encoder_class,
    fl_simple_imputer_class, fl_standard_scaler_class;

static inline const fl_fitted_class *fl_fitted_class_of(const fl_fitted *step) {
    return (const fl_fitted_class *)step->base.class;
}

static inline void *fl_fitted_state(const fl_fitted *step, size_t column) {
    return (uint8_t *)step->states + column * fl_fitted_class_of(step)->state_size;
}

static inline unsigned fl_fitted_needs(const fl_fitted *step) {
    return fl_fitted_class_of(step)->needs ? fl_fitted_class_of(step)->needs(step) : 0;
}

static inline void fl_fitted_release(fl_fitted *step) { fl_step_release((fl_step *)step); }

/* One that needs no data and names its columns comes out fitted. */
FL_CHECKED fl_status fl_fitted_create(const json_t *description, fl_fitted **out, fl_error *error);
/* The columns that it would be fitted on. `schema` may be NULL if it names them. */
FL_CHECKED fl_status fl_fitted_choose(const fl_fitted *step, const fl_schema *schema,
                                      fl_strings *columns, fl_error *error);
/* `summaries` has one for each of `columns`; it is NULL if no rows have been seen. */
FL_CHECKED fl_status fl_fitted_learn(const fl_fitted *step, const fl_schema *schema,
                                     fl_names columns, fl_summary *const *summaries,
                                     fl_fitted **out, fl_error *error);
/* Turns the type of the step's column with this number into that of its result. */
FL_CHECKED fl_status fl_fitted_bind_column(const fl_fitted *step, size_t column, fl_type *type,
                                           fl_error *error);
/* Puts the step's name and a column's before a failure's message. */
fl_status fl_fitted_blame(const fl_fitted *step, const char *column, fl_status status,
                          fl_error *error);

/* ---- For the classes */

void fl_fitted_destroy(fl_step *step);
fl_status fl_fitted_bind_columns(const fl_step *step, const fl_schema *inputs, fl_schema *results,
                                 fl_error *error);
fl_status fl_fitted_run_columns(const fl_step *step, fl_step_work *work, fl_error *error);

/* Takes `value`, which may be NULL if it could not be made. */
FL_CHECKED fl_status fl_entry_set(json_t *entry, const char *key, json_t *value, fl_error *error);
#define FL_DAMAGED_ENTRY(error, key)                                                               \
    FL_FAIL(error, FL_ERROR_DATA, "its \"%s\" is missing or damaged", key)

/* ---- concatenator.c */

/* The column that it makes, whose type is the empty one with each of its columns' added. */
const char *fl_concatenator_target(const fl_fitted *step);
fl_type fl_concatenator_empty_type(const fl_fitted *step);
FL_CHECKED fl_status fl_concatenator_add_type(const fl_fitted *step, size_t column, fl_type type,
                                              fl_type *joined, fl_error *error);

/* ---- reals.c: steps that compute each number from itself, in float64 */

/* Number i is item `first + i * stride` of its row. Returns how many it could compute. */
typedef int64_t fl_real_function(const fl_fitted *step, const void *state, double *out,
                                 const double *in, int64_t count, int64_t first, int64_t stride,
                                 fl_error *error);

const char *fl_reals_objection(const fl_fitted *step, const fl_type *type);
bool fl_reals_suit(const fl_fitted *step, const fl_type *type);
/* float32 stays as it is, and all else becomes float64. */
fl_status fl_reals_bind(const fl_fitted *step, const void *state, fl_type *type, fl_error *error);
FL_CHECKED fl_status fl_reals_run(const fl_fitted *step, fl_column_work *work,
                                  fl_real_function *function, fl_error *error);

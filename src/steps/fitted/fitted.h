/* The family of steps that learn from a table, as scikit-learn's do. One step serves any number of
 * columns, because a table can have thousands.
 *
 * Such a step is made from a JSON object. Users store that object, so it must stay readable:
 *     {"step": "StandardScaler", "options": {...}, "fitted": [{"column": "x", "mean": 1.5, ...}]}
 * Fitting makes a new step, whose object has an entry in `fitted` for each column. */
#pragma once

#include <jansson.h>

#include "steps/step.h"
#include "table/summary.h"

#define FL_FITTED_FAMILY "fitted"

/* The first member of each class's own struct. */
typedef struct fl_fitted {
    fl_step base;
    json_t *options;
    /* If true, the step works on the columns in `named`. Otherwise it takes every column that suits
     * it. Either way it leaves out the columns in `excluded`. */
    bool names_columns;
    fl_strings named, excluded;

    bool is_fitted;
    fl_strings columns;    /* The columns that it was fitted on. */
    void *states;          /* What it has learnt about each of those columns. */
    int64_t *list_lengths; /* One for each column. */
} fl_fitted;

/* One column of one call of a step. */
typedef struct fl_column_work {
    const void *state; /* What the step has learnt about the column. */
    const fl_column *in;
    fl_column *out;
    fl_slots slots;
    int64_t done; /* After a failure, the number of rows before the row at fault. */
    int64_t item; /* In a column of lists, the place in that row of the value in hand. */
} fl_column_work;

/* Returns the value in hand, which must be a number. */
static inline double fl_number_in_hand(const fl_column_work *work) {
    fl_array row = fl_column_get(work->in, work->slots.items[work->done]);
    return fl_number_at(row.data, row.dtype, work->item);
}

typedef struct fl_fitted_class {
    fl_step_class base; /* It starts with FL_FITTED_STEP or FL_COLUMNWISE_STEP. */
    /* The step joins its columns into one, with the fl_concatenator_ functions below. */
    bool joins_columns;
    /* The step works on the one column that holds labels, which a test set may lack. It takes no
     * `columns` or `exclude`. */
    bool encodes_label;
    /* The step encodes lists item by item. Fitting notes their length; see fl_fitted_list_length.
     */
    bool takes_lists;
    size_t state_size; /* The size of one column's state. */

    /* Returns NULL if the step can take a column of this type, and otherwise what it needs. */
    const char *(*objection)(const fl_fitted *step, const fl_type *type);
    /* Returns whether the step takes a column of this type without being told to. */
    bool (*suits)(const fl_fitted *step, const fl_type *type);
    /* Optional. Returns the statistics that the step learns from, as FL_NEEDS_ flags. */
    unsigned (*needs)(const fl_fitted *step);
    /* Optional. Adds what it learns from the summary to the column's entry. `type` is NULL if the
     * step needs no statistics and has seen no dataset. If the summary has seen no rows, any entry
     * will do that gives a result of the right type. */
    fl_status (*learn)(const fl_fitted *step, const fl_type *type, fl_summary *summary,
                       json_t *entry, fl_error *error);
    /* Optional. Fills a zeroed state from an entry. `forget` frees a state, even if it is only half
     * built. */
    fl_status (*recall)(fl_fitted *step, const json_t *entry, void *state, fl_error *error);
    void (*forget)(void *state);

    /* Changes a column's type into the type of its result. */
    fl_status (*bind_column)(const fl_fitted *step, const void *state, fl_type *type,
                             fl_error *error);
    /* Transforms one column. Only a columnwise step has it. */
    fl_status (*run_column)(const fl_fitted *step, fl_column_work *work, fl_error *error);
    /* Optional. Changes a column's summary into its result's, which saves a pass over the data. */
    fl_status (*carry)(const void *state, fl_summary *summary, fl_error *error);
} fl_fitted_class;

#define FL_FITTED_STEP(step_name, own_struct)                                                      \
    .name = (step_name), .size = sizeof(own_struct), .family = FL_FITTED_FAMILY,                   \
    .traits.takes_nulls = true, .load = fl_fitted_load, .destroy = fl_fitted_destroy
/* For a step that replaces each of its columns with a result. */
#define FL_COLUMNWISE_STEP(step_name, own_struct)                                                  \
    FL_FITTED_STEP(step_name, own_struct),                                                         \
        .traits.is_columnwise = true, .bind = fl_fitted_bind_columns, .run = fl_fitted_run_columns

static inline const fl_fitted_class *fl_fitted_class_of(const fl_fitted *step) {
    return (const fl_fitted_class *)step->base.class;
}

static inline void *fl_fitted_state(const fl_fitted *step, size_t column) {
    return (uint8_t *)step->states + column * fl_fitted_class_of(step)->state_size;
}

/* Returns the length of the lists that a column had in fitting, which may be FL_UNEVEN. Returns 0
 * if the column had single values, or if the step has seen no dataset. */
static inline int64_t fl_fitted_list_length(const fl_fitted *step, size_t column) {
    return step->list_lengths[column];
}

static inline unsigned fl_fitted_needs(const fl_fitted *step) {
    return fl_fitted_class_of(step)->needs ? fl_fitted_class_of(step)->needs(step) : 0;
}

static inline void fl_fitted_release(fl_fitted *step) { fl_step_release((fl_step *)step); }

/* Makes a step from its JSON object. A step that names its columns and needs no statistics comes
 * out already fitted. */
FL_CHECKED fl_status fl_fitted_create(const json_t *description, fl_fitted **out, fl_error *error);
/* Lists the columns that the step would be fitted on. `schema` may be NULL if the step names its
 * columns. */
FL_CHECKED fl_status fl_fitted_choose(const fl_fitted *step, const fl_schema *schema,
                                      fl_strings *columns, fl_error *error);
/* Makes the fitted step. `summaries` has one for each column, or is NULL if no rows were read. */
FL_CHECKED fl_status fl_fitted_learn(const fl_fitted *step, const fl_schema *schema,
                                     fl_names columns, fl_summary *const *summaries,
                                     fl_fitted **out, fl_error *error);
/* Changes the type of the step's column number `column` into the type of its result. */
FL_CHECKED fl_status fl_fitted_bind_column(const fl_fitted *step, size_t column, fl_type *type,
                                           fl_error *error);
/* Returns `status`. If that is a failure, first puts the step's name and the column's in its
 * message. */
fl_status fl_fitted_blame(const fl_fitted *step, const char *column, fl_status status,
                          fl_error *error);

/* ---- For the classes */

fl_status fl_fitted_load(fl_reader *in, fl_step **out, fl_error *error);
void fl_fitted_destroy(fl_step *step);
fl_status fl_fitted_bind_columns(const fl_step *step, const fl_bind_context *context,
                                 fl_schema *results, fl_step_traits *traits, fl_error *error);
fl_status fl_fitted_run_columns(const fl_step *step, fl_step_work *work, fl_error *error);

/* Always takes over `value`. A NULL value means that Jansson could not make it, and is reported as
 * an error. */
FL_CHECKED fl_status fl_entry_set(json_t *entry, const char *key, json_t *value, fl_error *error);
#define FL_DAMAGED_ENTRY(error, key)                                                               \
    FL_FAIL(error, FL_ERROR_DATA, "its \"%s\" is missing or damaged", key)

/* ---- concatenator.c */

/* Returns the name of the joined column. */
const char *fl_concatenator_target(const fl_fitted *step);
/* The joined column's type is found by starting from the empty type and adding each column's. */
fl_type fl_concatenator_empty_type(const fl_fitted *step);
FL_CHECKED fl_status fl_concatenator_add_type(const fl_fitted *step, size_t column, fl_type type,
                                              fl_type *joined, fl_error *error);

/* ---- reals.c, for steps that compute each number from that number alone, in float64 */

/* Computes `count` numbers. Number i is item `first + i * stride` of its row. Returns how many were
 * computed, and sets the error if that is fewer than `count`. */
typedef int64_t fl_real_function(const fl_fitted *step, const void *state, double *out,
                                 const double *in, int64_t count, int64_t first, int64_t stride,
                                 fl_error *error);

const char *fl_reals_objection(const fl_fitted *step, const fl_type *type);
bool fl_reals_suit(const fl_fitted *step, const fl_type *type);
/* A float32 column gives float32, and every other column gives float64. */
fl_status fl_reals_bind(const fl_fitted *step, const void *state, fl_type *type, fl_error *error);
FL_CHECKED fl_status fl_reals_run(const fl_fitted *step, fl_column_work *work,
                                  fl_real_function *function, fl_error *error);

/* A dataset's tree, flattened for the engine: a route for each leaf, from its source through a list
 * of operations. They work on variables, each of which is a column as long as the batch, so rows on
 * different routes meet in the same batch without a copy.
 *
 * Whatever the wanted columns do not depend on is left out, reads included, and image steps that
 * follow one another are folded into one operation. */
#pragma once

#include "dataset/dataset.h"

#define FL_NONE (-1)

typedef struct fl_variable {
    fl_type type;
    bool used; /* false if it was folded away */
    bool dense;
} fl_variable;

/* A block set of plan->bindings. */
typedef struct fl_bindings {
    int first, count;
} fl_bindings;

typedef struct fl_operation {
    fl_vector chain; /* of fl_placed_step */
    fl_bindings inputs, outputs;
    fl_bindings expired; /* the variables that nothing needs afterwards */
    int64_t level; /* of the step's node below the root; FL_NONE if it has its source's rows */
    int callback;  /* an index into plan->callbacks, or FL_NONE */
    /* For a step that sees all of a batch's rows at once; else FL_NONE. It is the same on each
     * route through that step, and higher than that of any such step that comes later. */
    int barrier;
    bool is_frozen; /* a cache follows it, so its random numbers depend on the row alone */
    bool is_view;   /* another decodes the same image */
} fl_operation;

typedef struct fl_route {
    const fl_source *source;
    fl_bindings columns;                   /* by the source's schema */
    int ranges;                            /* to read for each row ... */
    int *read_columns;                     /* ... which are these of the source's */
    bool scattered, has_affinity;          /* set by the loader */
    int64_t largest_block, resident_bytes; /* the most of any of those */
    int64_t row_bytes;                     /* of all of those, where they lie in blocks */
    bool is_heavy;                         /* a row is worth a task of its own */
    bool starts_light;                     /* but not until its download */
    bool has_row_callback, has_cache, has_views;
    /* Its runs keep within one of the source's block sets, and their rows share one set of reads.
     */
    bool goes_by_block_set;
    fl_vector operations;
} fl_route;

/* The last step of an output, which is left to the caller. */
typedef struct fl_device_scaling {
    const fl_step *step; /* NULL if there is none */
    fl_type input;
    int64_t leaves;  /* that it is the last step of */
    fl_column table; /* one row: what it makes of each level of each channel */
    int axis;        /* of the channels */
} fl_device_scaling;

typedef struct fl_plan {
    fl_references references;
    fl_dataset *dataset;
    fl_shuffle_tree tree; /* the loader's, but kept here because jobs can outlive that */
    fl_schema outputs;    /* column i is variable i */
    fl_vector variables;  /* of fl_variable */
    fl_vector bindings;   /* of int: a variable, or FL_NONE */
    fl_vector routes;     /* of fl_route, by leaf */
    fl_vector callbacks;  /* of const fl_callback *, each once */
    int most_ranges;
    int64_t most_block_sets;
    bool is_remote, has_cache;
    fl_device_scaling *device_scalings; /* by output */
    bool ids_are_rows;                  /* of its one source */
} fl_plan;

FL_CHECKED fl_status fl_plan_create(fl_dataset *dataset, fl_names columns, bool defers,
                                    fl_plan **out, fl_error *error);
void fl_plan_retain(fl_plan *plan);
void fl_plan_release(fl_plan *plan);
/* The memory that a row takes in a batch, as far as that is known before it is read. */
int64_t fl_plan_row_cost(const fl_plan *plan);

static inline int fl_plan_variable_count(const fl_plan *plan) {
    return (int)FL_VECTOR_COUNT(&plan->variables, fl_variable);
}

static inline fl_variable *fl_plan_variable(const fl_plan *plan, int variable) {
    return (fl_variable *)plan->variables.data + variable;
}

static inline int fl_plan_bound(const fl_plan *plan, fl_bindings bindings, int index) {
    return ((const int *)plan->bindings.data)[bindings.first + index];
}

static inline fl_route *fl_plan_route(const fl_plan *plan, int64_t leaf) {
    return (fl_route *)plan->routes.data + leaf;
}

static inline int fl_plan_callback_count(const fl_plan *plan) {
    return (int)FL_VECTOR_COUNT(&plan->callbacks, const fl_callback *);
}

static inline const fl_callback *fl_plan_callback(const fl_plan *plan, int index) {
    return ((const fl_callback *const *)plan->callbacks.data)[index];
}

static inline int fl_route_length(const fl_route *route) {
    return (int)FL_VECTOR_COUNT(&route->operations, fl_operation);
}

static inline fl_operation *fl_route_operation(const fl_route *route, int index) {
    return (fl_operation *)route->operations.data + index;
}

static inline const fl_step *fl_operation_step(const fl_operation *operation) {
    return ((const fl_placed_step *)operation->chain.data)->step;
}

static inline bool fl_operation_reads(const fl_operation *operation) {
    return fl_operation_step(operation)->class->address != NULL;
}

bool fl_operation_decodes_image(const fl_plan *plan, const fl_operation *operation);

/* ---- Between the planner's files */

/* One step on the way from the root to a leaf. */
typedef struct fl_pending_step {
    fl_placed_step placed;
    fl_operation operation; /* without its chain and `expired` */
} fl_pending_step;

/* Adds the route of a leaf. The steps are in order from the root. */
FL_CHECKED fl_status fl_plan_add_route(fl_plan *plan, const fl_source *source, fl_bindings columns,
                                       const fl_pending_step *steps, int count, fl_error *error);
void fl_plan_bind(fl_plan *plan, fl_bindings *bindings, int variable);

bool fl_step_can_run_on_device(const fl_step *step, const fl_type *input, const fl_type *result);
/* Sets `table` and `axis`. */
FL_CHECKED fl_status fl_device_scaling_tabulate(fl_device_scaling *scaling, const fl_type *result,
                                                fl_error *error);
bool fl_plan_binds(const fl_plan *plan, fl_bindings bindings, int variable);

/* A plan is a dataset's tree, flattened for the engine. Each source has a route, which is the list
 * of operations that its rows go through. Operations read and write variables. A variable is a
 * column as long as the batch, so rows on different routes meet in one batch without a copy.
 *
 * The planner leaves out whatever the wanted columns do not depend on, reads included. It makes one
 * operation of a chain of steps that can share a pass.
 *
 * A plan is immutable and reference-counted, so any thread may read it without a lock. */
#pragma once

#include "dataset/dataset.h"
#include "workers/workers.h"

#define FL_NONE (-1)
/* The executor of an operation that runs on the engine's own threads. */
#define FL_ENGINE_THREADS FL_NONE

/* The operations that read a variable, on the route that is being planned. */
typedef struct fl_readers {
    int count;
    int last_operation, last_input; /* The last of them, and which of its inputs that is. */
} fl_readers;

typedef struct fl_variable {
    fl_type type;
    bool used;          /* False if the variable lies inside a chain, and so is never stored. */
    bool dense;         /* As in an fl_column. */
    fl_readers readers; /* For the planner alone. */
} fl_variable;

/* A list of variables, as a range of `plan->bindings`. An unwanted column is bound to FL_NONE. */
typedef struct fl_bindings {
    int first, count;
} fl_bindings;

/* One call of a step, together with the steps that have joined its chain. */
typedef struct fl_operation {
    fl_vector chain;              /* Of fl_placed_step. */
    const fl_step_traits *traits; /* The traits of the first step in the chain. */
    fl_bindings inputs, outputs;
    fl_bindings expired; /* The inputs that no later operation needs. */
    /* How far below the root the step's node lies, or FL_NONE if its ids are the source's rows. */
    int64_t level;
    int executor;     /* An index into `plan->executors`, or FL_ENGINE_THREADS. */
    int loader_state; /* An index into `plan->loader_states`, or FL_NONE. */
    /* FL_NONE unless the step sees whole batches. Barriers are numbered in the order in which they
     * run, and a barrier has the same number on every route that passes through it. */
    int barrier;
    /* A later step keeps the rows, so this step's random numbers must not change with the epoch. */
    bool is_frozen;
    bool shares_input; /* Another operation can reuse this one's work on the same input. */
} fl_operation;

typedef struct fl_route {
    const fl_source *source;
    fl_bindings columns; /* The variable of each column in the source's schema. */
    /* Optional, as in an fl_source_work. A mapped column's variable is the result of its map. */
    fl_string_map *string_maps;
    fl_vector operations;

    /* ---- How the source is read */

    int ranges;         /* The ranges to read for each row. */
    int *read_columns;  /* The source's column for each of those ranges. */
    bool scattered;     /* Rows do not come with their neighbours. */
    bool follows_deals; /* The source `is_dealt`, and no verb above it has pinned its rows. */
    bool has_affinity;  /* Rows come in order, so the source's affinity groups are worth keeping. */
    /* Each run keeps within one of the source's block sets, and its rows share their reads. */
    bool goes_by_block_set;
    /* The greatest value of each of these two fl_column_cost fields, over the ranges. */
    int64_t largest_block, resident_bytes;
    int64_t row_bytes; /* The sum of the ranges' `row_bytes`. */

    /* ---- What its operations have declared */

    bool is_heavy;         /* One row is worth a task of its own. */
    bool starts_light;     /* A row is not heavy until it reaches a step that reads an object. */
    bool has_row_executor; /* Some step that is not a barrier has an executor of its own. */
    bool keeps_rows;       /* Some step has a `has_row` function. */
    bool shares_inputs;    /* Some operation has `shares_input`. */
} fl_route;

/* Who applies an output's last step, if that step only scales levels. */
typedef enum fl_scaler { FL_SCALED_ON_ROUTE, FL_SCALED_ON_DEVICE, FL_SCALED_BY_COLLATOR } fl_scaler;

/* The last step of an output, left for a device or a collator to apply. See deferred_scaling.c. */
typedef struct fl_deferred_scaling {
    const fl_dataset *node; /* The step's node, or NULL if the output is finished here. */
    fl_scaler scaler;
    fl_type input, result;        /* The step's types. The output has the first of them. */
    int64_t routes;               /* The number of routes that end in this step. */
    int axis;                     /* The axis of the channels. */
    fl_column table;              /* For a device. One row: each channel's result for each level. */
    fl_level_scaling *arithmetic; /* For a collator. */
} fl_deferred_scaling;

typedef struct fl_plan {
    fl_references references;
    fl_dataset *dataset;
    /* The order borrows it. It lives here because jobs can outlive a loader. */
    fl_shuffle_tree tree;
    fl_schema outputs;                      /* Output n is variable n. */
    fl_deferred_scaling *deferred_scalings; /* One for each output. */

    fl_vector variables;     /* Of fl_variable. */
    fl_vector bindings;      /* Of int. */
    fl_vector routes;        /* Of fl_route, one for each leaf of the dataset. */
    fl_vector executors;     /* Of const fl_step_executor *, each listed once. */
    fl_vector loader_states; /* Of const fl_loader_state_class *, each listed once. */

    /* Optional. With workers, the only executor is `workers_executor`, which waits on them. */
    fl_workers *workers;
    fl_step_executor workers_executor;
    int last_executor; /* The index of the options' `last_executor`, or FL_NONE. */

    int most_ranges;         /* The most ranges that a row reads at once, on any route. */
    int64_t most_block_sets; /* The most of any route that goes by block set; at least 1. */
    bool is_remote;          /* Some reads may have a network's latency. */
    bool keeps_rows;         /* Some route has a step that keeps rows. */
    bool ids_are_rows;       /* There is one source, and a row's id is its number there. */
} fl_plan;

typedef struct fl_plan_options {
    fl_names columns;      /* The outputs. */
    bool scales_on_device; /* See `defer_scaling` in fl_loader_options. */
    fl_names collated;     /* The outputs that go to a collator, in the same order. */
    fl_shuffle shuffle;    /* Never FL_SHUFFLE_AUTO. */
    bool is_one_batch;     /* So few rows will be read that an index is not worth building. */
    bool visits_ids;       /* An epoch is every id in turn, whatever the dataset mixes or draws. */
    fl_workers *workers;   /* Optional. The plan retains them. */
    /* Optional. The borrowed executor of a function that is called on each finished batch. */
    const fl_step_executor *last_executor;
} fl_plan_options;

FL_CHECKED fl_status fl_plan_create(fl_dataset *dataset, const fl_plan_options *options,
                                    const fl_plan **out, fl_error *error);
void fl_plan_retain(const fl_plan *plan);
void fl_plan_release(const fl_plan *shared);

/* Returns the scaling that a collator must apply to an output, or NULL if there is none. */
const fl_level_scaling *fl_plan_collator_scaling(const fl_plan *plan, int output);

static inline int fl_plan_variable_count(const fl_plan *plan) {
    return (int)FL_VECTOR_COUNT(&plan->variables, fl_variable);
}

static inline const fl_variable *fl_plan_variable(const fl_plan *plan, int variable) {
    return (const fl_variable *)plan->variables.data + variable;
}

/* Returns variable number `index` of the list, or FL_NONE. */
static inline int fl_plan_bound(const fl_plan *plan, fl_bindings bindings, int index) {
    return ((const int *)plan->bindings.data)[bindings.first + index];
}

static inline int64_t fl_plan_route_count(const fl_plan *plan) {
    return (int64_t)FL_VECTOR_COUNT(&plan->routes, fl_route);
}

static inline const fl_route *fl_plan_route(const fl_plan *plan, int64_t leaf) {
    return (const fl_route *)plan->routes.data + leaf;
}

static inline int fl_plan_executor_count(const fl_plan *plan) {
    return (int)FL_VECTOR_COUNT(&plan->executors, const fl_step_executor *);
}

static inline const fl_step_executor *fl_plan_executor(const fl_plan *plan, int index) {
    return ((const fl_step_executor *const *)plan->executors.data)[index];
}

static inline int fl_plan_loader_state_count(const fl_plan *plan) {
    return (int)FL_VECTOR_COUNT(&plan->loader_states, const fl_loader_state_class *);
}

static inline const fl_loader_state_class *fl_plan_loader_state(const fl_plan *plan, int index) {
    return ((const fl_loader_state_class *const *)plan->loader_states.data)[index];
}

static inline int fl_route_length(const fl_route *route) {
    return (int)FL_VECTOR_COUNT(&route->operations, fl_operation);
}

static inline const fl_operation *fl_route_operation(const fl_route *route, int index) {
    return (const fl_operation *)route->operations.data + index;
}

/* Returns the first step of the operation's chain, which runs the others. */
static inline const fl_step *fl_operation_step(const fl_operation *operation) {
    return ((const fl_placed_step *)operation->chain.data)->step;
}

/* Returns whether the engine must read an object for each row before the operation runs. */
static inline bool fl_operation_reads(const fl_operation *operation) {
    return fl_operation_step(operation)->class->address != NULL;
}

/* A step never changes once it is made, so whatever it wants to remember lives in one of the two
 * kinds of state here. The engine holds that state for the step without looking inside it.
 *
 * State may change only how fast a step is. The engine withholds it or drops it whenever that
 * suits, and the step must give the same results without it. */
#pragma once

#include "sources/source.h"

/* ---- State that lasts as long as a loader's engine */

typedef enum fl_step_event {
    /* A batch is between two rounds of work. This is a good time to write to a file. */
    FL_STEP_BETWEEN_ROUNDS,
    /* Memory has run short. The state must give back all the memory that it can. */
    FL_STEP_MEMORY_IS_SHORT,
} fl_step_event;

typedef struct fl_loader_state_context {
    /* The source of each route, or NULL where no step on that route uses the state. */
    const fl_source *const *sources;
    int64_t route_count;
    fl_budget *budget; /* It outlives the state. */
    int64_t memory;    /* The most that the state may take from the budget. */
} fl_loader_state_context;

/* Any number of threads use such a state at once, so it needs a lock of its own. */
typedef struct fl_loader_state_class {
    /* All the steps of a loader whose state has the same name share one state. */
    const char *name;
    /* Returns NULL if there is no state to be had, which is not a failure. */
    void *(*open)(const fl_loader_state_context *context);
    void (*notify)(void *state, fl_step_event event);
    void (*close)(void *state);
} fl_loader_state_class;

/* ---- State that is handed from one piece of work to the next */

/* A step makes this the first member of a struct of its own. One thread uses it at a time. */
typedef struct fl_carried_state {
    void (*destroy)(struct fl_carried_state *state);
} fl_carried_state;

/* Destroys the state, if there is one, and sets the pointer to NULL. */
static inline void fl_carried_state_drop(fl_carried_state **state) {
    if (*state)
        (*state)->destroy(*state);
    *state = NULL;
}

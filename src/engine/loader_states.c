#include "engine/loader_states.h"

#include <stdlib.h>

struct fl_loader_states {
    const fl_plan *plan;
    void *items[]; /* One for each of plan->loader_states; NULL if it did not open. */
};

static bool uses_state(const fl_route *route, int state) {
    for (int i = 0; i < fl_route_length(route); i++)
        if (fl_route_operation(route, i)->loader_state == state)
            return true;
    return false;
}

static void *open_state(const fl_plan *plan, int state, fl_budget *budget, int64_t memory) {
    int64_t count = fl_plan_route_count(plan);
    const fl_source **sources = (const fl_source **)calloc((size_t)count, sizeof(fl_source *));
    if (!sources)
        return NULL;
    for (int64_t i = 0; i < count; i++)
        if (uses_state(fl_plan_route(plan, i), state))
            sources[i] = fl_plan_route(plan, i)->source;
    fl_loader_state_context context = {
        .sources = sources, .route_count = count, .budget = budget, .memory = memory};
    void *opened = fl_plan_loader_state(plan, state)->open(&context);
    free((void *)sources);
    return opened;
}

fl_loader_states *fl_loader_states_open(const fl_plan *plan, fl_budget *budget, int64_t memory) {
    int count = fl_plan_loader_state_count(plan);
    fl_loader_states *states =
        count > 0 ? malloc(sizeof *states + (size_t)count * sizeof(void *)) : NULL;
    if (!states)
        return NULL;
    states->plan = plan;
    for (int i = 0; i < count; i++)
        states->items[i] = open_state(plan, i, budget, memory / count);
    return states;
}

void fl_loader_states_close(fl_loader_states *states) {
    for (int i = 0; states && i < fl_plan_loader_state_count(states->plan); i++)
        if (states->items[i])
            fl_plan_loader_state(states->plan, i)->close(states->items[i]);
    free(states);
}

void *fl_loader_states_get(const fl_loader_states *states, const fl_operation *operation) {
    return states && operation->loader_state != FL_NONE ? states->items[operation->loader_state]
                                                        : NULL;
}

void fl_loader_states_notify(const fl_loader_states *states, fl_step_event event) {
    for (int i = 0; states && i < fl_plan_loader_state_count(states->plan); i++)
        if (states->items[i])
            fl_plan_loader_state(states->plan, i)->notify(states->items[i], event);
}

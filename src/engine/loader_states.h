/* The states that a plan's steps keep for as long as an engine lives. See steps/state.h. Every
 * function here accepts a NULL `states`, which stands for having none. */
#pragma once

#include "plan/plan.h"

typedef struct fl_loader_states fl_loader_states;

/* Opens each state that the plan lists. Together they may take `memory` from the budget. State only
 * saves time, so this cannot fail: at worst it returns NULL. */
fl_loader_states *fl_loader_states_open(const fl_plan *plan, fl_budget *budget, int64_t memory);
void fl_loader_states_close(fl_loader_states *states);

/* Returns the state for an operation, or NULL. */
void *fl_loader_states_get(const fl_loader_states *states, const fl_operation *operation);
void fl_loader_states_notify(const fl_loader_states *states, fl_step_event event);

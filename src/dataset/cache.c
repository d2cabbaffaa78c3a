/* The verb cache(). The step that keeps the rows is in steps/general/cache.c. */
#include "dataset/cache.h"

#include "base/threads/cancel_scope.h"
#include "feedline_front.h"
#include "steps/general/cache.h"

/* Finds a random step that no earlier cache has frozen, or returns NULL. A step with its own
 * executor is the user's function, which may not be random at all, so it does not count. */
static const fl_step *find_random_step(const fl_dataset *node) {
    if (node->random_steps == 0 || node->traits.stores_rows ||
        (node->step && node->step->class->has_row))
        return NULL;
    const fl_step *found = node->traits.is_random && !node->traits.executor ? node->step : NULL;
    for (int64_t i = 0; !found && i < node->child_count; i++)
        found = find_random_step(node->children[i]);
    return found;
}

const char *fl_dataset_random_step(const fl_dataset *dataset) {
    const fl_step *random = find_random_step(dataset);
    return random ? random->class->name : NULL;
}

void fl_dataset_warn_of_freezing(const fl_dataset *dataset, const char *verb) {
    const fl_step *random = find_random_step(dataset);
    if (random && random->class->frozen_warning)
        fl_warn("%s", random->class->frozen_warning);
    else if (random)
        fl_warn("%s freezes %s, so a row will be the same in every epoch; put that step after %s",
                verb, random->class->name, verb);
}

fl_status fl_dataset_cache(fl_dataset *dataset, int64_t memory, const fl_monitor *monitor,
                           fl_dataset **out, fl_error *error) {
    if (memory < FL_AUTO)
        return FL_REFUSE(error, "a cache's memory cannot be negative");
    fl_step *step;
    FL_TRY(
        fl_cache_step_create(dataset->ids, fl_dataset_column_count(dataset), memory, &step, error));
    fl_status status =
        fl_dataset_apply(dataset, step, fl_strings_view(&dataset->schema.names), NULL, out, error);
    fl_step_release(step);
    fl_cancel_scope before = fl_cancel_scope_swap((fl_cancel_scope){.monitor = monitor});
    if (status == FL_OK)
        fl_dataset_warn_of_freezing(dataset, "cache()");
    fl_cancel_scope_swap(before);
    return status;
}

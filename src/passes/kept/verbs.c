/* The verbs cache(key=) and materialize(). */
#include "base/threads/cancel_scope.h"
#include "dataset/cache.h"
#include "passes/kept/steps.h"

static fl_status keep(fl_dataset *dataset, const fl_keep_options *options, fl_dataset **out,
                      fl_error *error) {
    fl_keeper_name name;
    fl_bytes contents = {options->contents, options->contents_size};
    FL_TRY(fl_keeper_name_create(dataset, options->key, contents, &name, error));
    bool is_lazy = !options->materializes;
    fl_step *step;
    FL_TRY(fl_kept_step_create(is_lazy ? &fl_keyed_cache_class : &fl_materialised_class, &name,
                               &step, error));
    fl_names reads = is_lazy ? fl_strings_view(&dataset->schema.names) : (fl_names){0};
    fl_dataset *result = NULL;
    fl_status status = fl_dataset_apply(dataset, step, reads, NULL, &result, error);
    if (status == FL_OK)
        status = fl_keeper_check(((fl_kept_step *)step)->keeper, error);
    fl_step_release(step);
    if (status != FL_OK) {
        fl_dataset_release(result);
        return status;
    }
    fl_dataset_warn_of_freezing(dataset, is_lazy ? "cache()" : "materialize()");
    *out = result;
    return FL_OK;
}

fl_status fl_dataset_keep(fl_dataset *dataset, const fl_keep_options *options, fl_dataset **out,
                          fl_error *error) {
    fl_cancel_scope before = fl_cancel_scope_swap((fl_cancel_scope){.monitor = &options->monitor});
    fl_status status = keep(dataset, options, out, error);
    fl_cancel_scope_swap(before);
    return status;
}

static const fl_keeper *keeper_of(const fl_dataset *kept) {
    return ((const fl_kept_step *)kept->step)->keeper;
}

fl_dataset *fl_kept_dataset_input(const fl_dataset *kept) {
    return fl_dataset_retain(keeper_of(kept)->ordered);
}

fl_status fl_kept_dataset_fill(const fl_dataset *kept, fl_workers *workers,
                               const fl_monitor *monitor, fl_error *error) {
    fl_cancel_scope before = fl_cancel_scope_swap((fl_cancel_scope){.monitor = monitor});
    fl_status status = fl_keeper_fill(keeper_of(kept), workers, error);
    fl_cancel_scope_swap(before);
    return status;
}

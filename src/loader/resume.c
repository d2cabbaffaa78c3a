/* Saving a loader's position, and going back to one. order/state.c has the format. */
#include "base/numbers.h"
#include "loader/loader.h"
#include "order/state.h"

static uint64_t identity_of(const fl_loader *loader) {
    return loader->settings.job.plan->dataset->identity;
}

static fl_status write_state(const fl_loader *loader, int64_t consumed, char **json,
                             fl_error *error) {
    fl_position position;
    if (consumed == FL_AUTO)
        fl_epoch_position(loader->epoch, loader->step, &position);
    else if (consumed >= 0 && consumed <= loader->latest_step)
        fl_epoch_position(loader->latest, consumed, &position);
    else
        return FL_REFUSE(error,
                         "consumed is %lld, but the latest iteration has handed over %lld batches",
                         (long long)consumed, (long long)loader->latest_step);
    return fl_state_write(&loader->order, identity_of(loader), &position, json, error);
}

fl_status fl_loader_state(fl_loader *loader, int64_t consumed, char **json, fl_error *error) {
    fl_loader_lock(loader);
    fl_status status = write_state(loader, consumed, json, error);
    fl_loader_unlock(loader);
    return status;
}

fl_status fl_loader_state_ahead(fl_loader *loader, int64_t batches, char **json, fl_error *error) {
    fl_loader_lock(loader);
    fl_position position;
    fl_epoch_position(loader->epoch, fl_clamp(batches, 0, fl_epoch_steps(loader->epoch)),
                      &position);
    fl_status status = fl_state_write(&loader->order, identity_of(loader), &position, json, error);
    fl_loader_unlock(loader);
    return status;
}

static fl_status restore(fl_loader *loader, const char *json, bool any_order_at_start,
                         fl_error *error) {
    fl_state_terms terms = {
        .data = identity_of(loader),
        .any_shuffle =
            loader->options.shuffle == FL_SHUFFLE_AUTO && !loader->order.bucketing.buckets,
        .any_order_at_start = any_order_at_start,
    };
    fl_loader_lock(loader);
    fl_order order = loader->order;
    fl_position position;
    fl_status status = fl_state_read(json, &terms, &order, &position, error);
    if (status == FL_OK)
        status = fl_loader_jump_to(loader, &order, &position, error);
    fl_loader_unlock(loader);
    return status;
}

fl_status fl_loader_restore(fl_loader *loader, const char *json, fl_error *error) {
    return restore(loader, json, false, error);
}

fl_status fl_loader_take_over(fl_loader *loader, const char *json, fl_error *error) {
    return restore(loader, json, true, error);
}

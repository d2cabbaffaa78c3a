/* What a framework's training loop asks of a loader beyond its batches: how much of the epoch is
 * left, and which rows the latest batch had. */
#include <stdlib.h>

#include "loader/loader.h"

int64_t fl_loader_batches_left(fl_loader *loader) {
    fl_loader_lock(loader);
    int64_t steps = fl_epoch_steps(loader->epoch);
    fl_loader_unlock(loader);
    return steps;
}

static fl_status list_latest_ids(const fl_loader *loader, int64_t **out, int64_t *count,
                                 fl_error *error) {
    if (loader->latest_step == 0)
        return FL_REFUSE(error, "the latest iteration has handed over no batch");
    FL_TRY(fl_vector_check(&loader->replaced_slots, error));
    int64_t step = loader->latest_step - 1, rows = fl_epoch_batch_rows(loader->latest, step);
    fl_pick *picks = calloc((size_t)rows, sizeof *picks);
    int64_t *ids = picks ? calloc((size_t)rows, sizeof *ids) : NULL;
    if (!ids) {
        free(picks);
        return FL_OUT_OF_MEMORY(error);
    }
    fl_epoch_pick(loader->latest, step, picks);
    int64_t real_rows = fl_epoch_real_rows(loader->latest, step);
    for (int64_t slot = 0; slot < rows; slot++)
        ids[slot] = slot < real_rows ? picks[slot].id : -1;
    free(picks);
    const int64_t *replaced = loader->replaced_slots.data;
    for (size_t i = 0; i < FL_VECTOR_COUNT(&loader->replaced_slots, int64_t); i++)
        ids[replaced[i]] = -1;
    *out = ids;
    *count = rows;
    return FL_OK;
}

fl_status fl_loader_latest_ids(fl_loader *loader, int64_t **ids, int64_t *count, fl_error *error) {
    fl_loader_lock(loader);
    fl_status status = list_latest_ids(loader, ids, count, error);
    fl_loader_unlock(loader);
    return status;
}
